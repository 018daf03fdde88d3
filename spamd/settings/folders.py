"""The `[folders]` table."""

from typing import Annotated

from msgspec import Meta

from spamd.settings.tables import Table


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


_JUNK = _names(
    """
    Junk, Spam, Junk E-mail, Junk Email, Junk Mail, Bulk Mail, Junk-E-Mail, Spamverdacht,
    Courrier indésirable, Indésirables, Pourriel, Pourriels, Correo no deseado, No deseado,
    Posta indesiderata, Indesiderata, Lixo Eletrônico, Lixo Eletrónico, E-mail de Lixo, Ongewenste e-mail,
    Ongewenst, Skräppost, Søppelpost, Uønsket e-post, Uønsket mail, Uønsket post, Roskaposti,
    Wiadomości-śmieci, Niechciane, Nevyžádaná pošta, Nevyžiadaná pošta, Levélszemét, Gereksiz,
    Gereksiz E-posta, İstenmeyen, Ανεπιθύμητα, Ανεπιθύμητη αλληλογραφία, Спам, Нежелательная почта,
    Небажана пошта, דואר זבל, البريد العشوائي, 迷惑メール, 垃圾邮件, 垃圾郵件, 스팸, 스팸함, 스팸메일함,
    정크 메일, Thư rác
    """
)
_TRASH = _names(
    """
    Trash, Bin, Deleted, Deleted Items, Deleted Messages, EXPUNGED, Papierkorb, Gelöscht,
    Gelöschte Elemente, Gelöschte Objekte, Corbeille, Éléments supprimés, Papelera, Elementos eliminados,
    Cestino, Posta eliminata, Lixeira, Lixo, Itens Excluídos, Itens Eliminados, Prullenbak, Prullenmand,
    Verwijderde items, Papperskorg, Papperskorgen, Borttaget, Papirkurv, Slettet post, Slettede elementer,
    Roskakori, Poistetut, Kosz, Elementy usunięte, Koš, Kôš, Odstraněná pošta, Kuka, Törölt elemek,
    Çöp Kutusu, Silinmiş Öğeler, Διαγραμμένα, Корзина, Удаленные, Удалённые, Кошик, Видалені, אשפה,
    المهملات, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除, 已删除邮件, 垃圾桶, 刪除的郵件, 휴지통, 지운 편지함,
    Thùng rác
    """
)
_SENT = _names(
    """
    Sent, Sent Items, Sent Mail, Sent Messages, sent-mail, Gesendet, Gesendete Elemente, Gesendete Objekte,
    Envoyés, Éléments envoyés, Messages envoyés, Enviados, Enviadas, Elementos enviados, Inviata,
    Posta inviata, Itens Enviados, Verzonden, Verzonden items, Skickat, Sendt, Sendt post, Sendte elementer,
    Lähetetyt, Wysłane, Elementy wysłane, Odeslané, Odeslaná pošta, Elküldött elemek, Gönderilmiş Öğeler,
    Απεσταλμένα, Отправленные, Надіслані, פריטים שנשלחו, المرسلة, 送信済み, 送信済みアイテム,
    送信済みメール, 已发送, 已发送邮件, 寄件備份, 보낸 편지함, 보낸편지함, Đã gửi
    """
)
_DRAFTS = _names(
    """
    Drafts, Draft, Templates, Outbox, Entwürfe, Brouillons, Borradores, Bozze, Rascunhos, Concepten, Utkast,
    Kladder, Luonnokset, Robocze, Wersje robocze, Koncepty, Piszkozatok, Taslaklar, Πρόχειρα, Черновики,
    Чернетки, טיוטות, المسودات, 下書き, 草稿, 草稿箱, 임시 보관함, 임시보관함, Thư nháp
    """
)
_ARCHIVE = _names(
    """
    Archive, Archives, Archiv, Archivo, Archivio, Arquivo, Arquivo Morto, Archief, Arkiv, Arkisto, Archiwum,
    Archívum, Arşiv, Αρχειοθήκη, Архив, Архів, ארכיון, الأرشيف, アーカイブ, 归档, 存档, 封存, 보관함,
    Lưu trữ
    """
)


class Folders(Table, frozen=True):
    """Which folder names have which role. Write a name as a mail client shows it, in any letter case, with /
    between its levels. Subfolders inherit the role. A list that you set replaces the default."""

    junk: Annotated[
        tuple[str, ...],
        Meta(
            min_length=1,
            description="Folders for spam. It is filed into the first of them that the user has.",
        ),
    ] = _JUNK
    trash: Annotated[tuple[str, ...], Meta(description="Moving mail into these teaches nothing.")] = _TRASH
    sent: Annotated[tuple[str, ...], Meta(description="Folders for mail that the user sent.")] = _SENT
    drafts: Annotated[tuple[str, ...], Meta(description="Folders for mail that is not sent yet.")] = _DRAFTS
    archive: Annotated[
        tuple[str, ...], Meta(description="Moving mail from Junk into these rescues it, as the Inbox does.")
    ] = _ARCHIVE
    tag_only: Annotated[
        tuple[str, ...],
        Meta(
            description="Users whose spam is tagged but stays in the Inbox, such as those who use POP3 and "
            "cannot see Junk. * stands for any text.",
            examples=[["ada@example.org", "*@pop.example.org"]],
        ),
    ] = ()
