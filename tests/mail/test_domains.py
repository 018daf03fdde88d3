import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from spamd.mail import domains


@pytest.mark.parametrize(
    ("host", "registered", "suffix"),
    [
        ("WWW.Example.ORG.", "example.org", "org"),
        ("mail.acme.me.uk", "acme.me.uk", "me.uk"),
        ("a.b.acme.test", "acme.test", "test"),
        ("ada.github.io", "ada.github.io", "github.io"),
        ("post.Bücher.example", "xn--bcher-kva.example", "example"),
        ("www.食狮.公司.cn", "xn--85x722f.xn--55qx5d.cn", "xn--55qx5d.cn"),
        ("www.xn--85x722f.xn--55qx5d.cn", "xn--85x722f.xn--55qx5d.cn", "xn--55qx5d.cn"),
        ("www。ＡＣＭＥ.test", "acme.test", "test"),
        ("straße.example", "xn--strae-oqa.example", "example"),
        ("localhost", "localhost", ""),
        ("", "", ""),
    ],
)
def test_a_host_belongs_to_the_domain_that_was_registered(host, registered, suffix):
    assert (domains.registered(host), domains.suffix(host)) == (registered, suffix)


@pytest.mark.parametrize("host", ["192.0.2.7", "[2001:db8::1]", "me.uk"])
def test_an_address_or_a_suffix_stands_for_itself(host):
    assert domains.registered(host) == host


@pytest.mark.parametrize("twin", ["acrne.test", "аcme.test", "acmé.test"])
def test_look_alikes_have_one_shape(twin):
    assert domains.shape(domains.canonical(twin)) == domains.shape("acme.test") != domains.shape("acne.test")


@seed(1)
@settings(max_examples=150, deadline=None)
@given(st.text(st.sampled_from("aZ.-xn0ßé。\u200d\ud800\x00 яxn--"), max_size=400))
def test_any_text_has_a_registered_domain_that_it_is_within(host):
    name = domains.registered(host)
    assert name.isascii()
    assert domains.within(domains.canonical(host), name)
    domains.shape(name)
