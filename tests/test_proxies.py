"""Which way the proxy variables send a beat."""

import pytest

from harness import until
from harness.programs import DNS_FAILS
from harness.server import status

# These two addresses are not loopback by name, but a connection to either stays on this machine.
IPV4, IPV6 = "0.0.0.0", "[::ffff:0:0]"


@pytest.fixture
def first_beat(server, puppet):
    """Returns the host and its first beat's error. Every lookup fails, and names its host."""

    def first_beat(url, **variables):
        host = puppet(server, core_url=url, state_dir="off", **variables)
        host.do("dns", DNS_FAILS)
        host.start()
        until(lambda: host.counter("beats"), "a beat")
        return host, host.status()["lastError"] or ""

    return first_beat


@pytest.mark.parametrize(
    ("host", "exemptions", "is_direct"),
    [
        ("core.corp.test", "*.corp.test", True),
        ("core.corp.test", "other, .CORP.test.", True),
        ("core.corp.test", "a b corp.test", True),
        ("core.corp.test", "rp.test,,", False),
        ("core.corp.test:81", "core.corp.test:81", True),
        ("core.corp.test", "*.corp.test:80", True),
        ("core.corp.test:81", "core.corp.test:8181,corp.test:80", False),
        (f"{IPV4}:PORT", "*", True),
        (f"{IPV4}:PORT", "0.0.0.0/24", True),
        (f"{IPV4}:PORT", "0.0.0.0:PORT", True),
        (f"{IPV4}:PORT", "0.0.0,198.51.100.0/24", False),
        (f"{IPV6}:PORT", "0::ffff:0:0", True),
        (f"{IPV6}:PORT", f"{IPV6}:PORT", True),
    ],
)
def test_no_proxy_is_read_as_people_write_it(host, exemptions, is_direct, first_beat, server):
    url, exemptions = (
        it.replace("PORT", str(server.port)) for it in (f"http://{host}", exemptions)
    )
    for upper, lower in [(exemptions, ""), ("", exemptions)]:
        _, error = first_beat(url, http_proxy="gate.invalid:3128", NO_PROXY=upper, no_proxy=lower)
        assert ("the proxy" not in error) == is_direct, error


def test_the_variable_for_the_scheme_comes_before_the_one_for_all(first_beat):
    proxies = {"HTTPS_PROXY": "https://me:p%40ss@secure.invalid:1/", "all_proxy": "any.invalid:2"}
    for url, more, words in [
        ("https://core.invalid", {}, "the proxy https://secure.invalid:1 (HTTPS_PROXY)"),
        ("http://core.invalid", {}, "the proxy http://any.invalid:2 (all_proxy)"),
        ("http://core.invalid", {"REQUEST_METHOD": "GET"}, "lookup of core.invalid"),
        ("http://localhost", {}, "lookup of localhost"),
    ]:
        assert words in first_beat(url, **proxies, **more)[1]


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("socks5://me:hunter2@gate:1080", "is SOCKS"),
        ("socks://gate:1080", "is SOCKS"),
        ("SOCKS5://gate:1080\r", "is SOCKS"),
        ("http://me:hunter#2@gate:3128", "%23"),
        ("http://me:12/hunter2@gate:3128", "%2F"),
        ("http://CORP\\me:hunter2@gate:3128", "%5C"),
        ("http://me:hunter2@gate:99999", "port"),
    ],
)
def test_a_proxy_that_cannot_be_used_fails_the_beat(value, words, first_beat):
    host, error = first_beat("http://core.invalid", ALL_PROXY=value)
    assert error.startswith("the proxy") and "(ALL_PROXY)" in error and words in error
    assert "hunter" not in error + host.stderr and not host.said("ignored")


def test_https_to_an_ipv6_address_is_refused_before_the_proxy_is_tried(first_beat):
    _, error = first_beat("https://[2001:db8::1]", HTTPS_PROXY="http://gate.invalid:3128")
    assert "give core-url a name" in error


def test_a_value_that_is_no_proxy_is_ignored_with_a_warning(first_beat):
    host, error = first_beat("http://core.invalid", HTTP_PROXY="ftp://me:hunter2@gate")
    assert "lookup of core.invalid" in error
    assert "the proxy gate (HTTP_PROXY)" in host.says("it is ignored")
    assert "hunter" not in host.stderr


@pytest.mark.parametrize("form", ["http://{}\r", " {} ", '"http://{}"\r', "HTTP://{}/"])
def test_a_proxy_as_an_env_file_leaves_it_is_used(form, https, server, pki, puppet):
    server.tunnel_to = https
    proxy = form.format(f"127.0.0.1:{server.port}")
    settings = {"core_url": "https://core.invalid", "HTTPS_PROXY": proxy}
    puppet(https, ca_file=pki / "ca.pem", **settings).start().connects()
    assert server.tunnels == ["core.invalid:443"]


@pytest.mark.parametrize(("code", "words"), [(407, "authorization required"), (403, "tunnel")])
def test_a_tunnel_gets_the_login_and_a_refusal_names_the_proxy(code, words, server, pki, puppet):
    logins = []

    def refuse(exchange):
        logins.append(exchange.headers["Proxy-Authorization"])
        exchange.send(code, b"no")

    server.RequestHandlerClass = type("Gate", (server.RequestHandlerClass,), {"do_CONNECT": refuse})
    proxy = server.url.replace("//", "//me:hunter%232@")
    host = puppet(
        server, core_url="https://core.invalid", ca_file=pki / "ca.pem", HTTPS_PROXY=proxy
    )
    message = host.start().says("no heartbeat")
    assert words in message and message.endswith(f"through the proxy {server.url} (HTTPS_PROXY)")
    assert logins[0] == "Basic bWU6aHVudGVyIzI="


@pytest.mark.parametrize(("code", "advice"), [(403, "see NO_PROXY"), (401, "check core-token")])
def test_a_proxy_that_forbids_a_beat_is_not_taken_for_a_wrong_token(code, advice, server, puppet):
    server.answer = status(code)
    host = puppet(server, core_url="http://core.invalid", HTTP_PROXY=server.url)
    assert f"{advice}); through the proxy" in host.start().says("no heartbeat")
