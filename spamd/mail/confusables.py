"""Letters of other alphabets that a reader takes for Latin ones. The tables are for text in lower case."""

_TWINS, _LATIN = "аеорсухіјѕԁһԛԝӏαικνορτυχıɡ", "aeopcyxijsdhqwlaikvoptuxig"
_TWINS_AS_CAPITALS, _LATIN_CAPITALS = "вкмнтβε", "bkmhtbe"

TWINS_TO_LATIN = str.maketrans(_TWINS, _LATIN)
"""For names that are shown in lower case, such as domains."""
TO_LATIN = TWINS_TO_LATIN | str.maketrans(_TWINS_AS_CAPITALS, _LATIN_CAPITALS)
TO_CYRILLIC = {latin: twin for twin, latin in TO_LATIN.items() if "а" <= chr(twin) <= "я"}
