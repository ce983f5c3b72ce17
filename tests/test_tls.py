"""Trust, client certificates and proxies."""

import shutil
import ssl
import subprocess
import sys

import pytest

from harness import ROOT
from harness.devcore import reserve_port
from harness.programs import ERR_CONFIG, build
from harness.server import Server, by_name, status

NO_SYSTEM_ROOTS = {"SSL_CERT_FILE": "/dev/null", "SSL_CERT_DIR": "/nonexistent"}


def openssl(folder, arguments):
    subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)


def test_the_systems_roots_are_trusted_with_or_without_a_ca_file(https, pki, puppet):
    for ca_file in ("", pki / "other-ca.pem"):
        host = puppet(https, SSL_CERT_FILE=pki / "ca.pem", ca_file=ca_file).start()
        host.connects()
        host.more_beats(1)
        host.finish()
    assert len(https.connections) == 2


def test_a_ca_file_as_an_editor_saves_it_needs_no_system_roots(https, pki, puppet, tmp_path):
    bundle = (pki / "other-ca.pem").read_text() + "\n# ours\n" + (pki / "ca.pem").read_text()
    (tmp_path / "ca.pem").write_text(bundle.strip(), encoding="utf-8-sig", newline="\r\n")
    puppet(https, ca_file=tmp_path / "ca.pem", **NO_SYSTEM_ROOTS).start().connects()


def test_an_untrusted_certificate_is_refused(https, pki, puppet):
    puppet(https, ca_file=pki / "other-ca.pem").start().says("certificate is not trusted")
    wrong_name = f"https://other.invalid:{https.port}"
    second = puppet(https, core_url=wrong_name, ca_file=pki / "ca.pem", worker_name="second")
    second.start().says("not valid for name")
    assert not https.beats


def test_https_to_a_plain_port_names_tls(server, pki, puppet):
    url = server.url.replace("http", "https")
    server.RequestHandlerClass = type("Plain", (server.RequestHandlerClass,), {"handle": reject})
    puppet(server, core_url=url, ca_file=pki / "ca.pem").start().says("does not speak TLS")


def reject(exchange):
    exchange.connection.recv(65536)
    exchange.wfile.write(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def test_client_certificates(https, pki, puppet):
    https.tls.verify_mode = ssl.CERT_REQUIRED
    anonymous = puppet(https, ca_file=pki / "ca.pem").start()
    anonymous.says("no heartbeat")
    assert not https.beats
    identity = {"client_cert_file": pki / "client.pem", "client_key_file": pki / "client.key"}
    puppet(https, ca_file=pki / "ca.pem", **identity).start().connects()


def test_unusable_files_fail_the_start_and_are_named(https, pki, puppet):
    openssl(pki, "x509 -in ca.pem -outform der -out ca.der")
    openssl(pki, "x509 -in ca.pem -trustout -out ca.trusted")
    certificate = {"client_cert_file": pki / "client.pem"}
    for settings, words in [
        ({"ca_file": pki / "missing.pem"}, "ca-file (SYNAPSYS_CA_FILE) cannot be read"),
        ({"ca_file": pki / "ca.key"}, "holds no PEM certificate"),
        ({"ca_file": pki / "ca.der"}, "converts a DER file"),
        ({"ca_file": pki / "ca.trusted"}, "TRUSTED CERTIFICATE"),
        ({"ca_file": "/dev/zero"}, "larger than"),
        (certificate | {"client_key_file": pki / "client.pem"}, "unencrypted PEM key"),
        (certificate | {"client_key_file": pki / "server.key"}, "client-key-file"),
        (NO_SYSTEM_ROOTS, "CA certificates"),
    ]:
        code, message = puppet(https, **settings).ask("start")
        assert code == ERR_CONFIG and words in message


def test_plain_http_needs_no_roots_and_loopback_no_proxy(server, puppet, stack):
    proxy = stack.enter_context(Server())
    proxies = {"HTTP_PROXY": proxy.url, "ALL_PROXY": proxy.url}
    for url in (server.url, f"http://localhost:{server.port}"):
        host = puppet(server, core_url=url, **proxies, **NO_SYSTEM_ROOTS).start()
        host.connects()
        host.finish()
        assert not host.said("warning")
    assert not proxy.connections


def test_plain_http_elsewhere_warns_and_honours_the_proxy_variables(server, puppet, stack):
    proxy = stack.enter_context(Server())
    settings = {"core_url": f"http://core.invalid:{server.port}", "HTTP_PROXY": proxy.url}
    host = puppet(server, **settings).start()
    host.connects()
    host.says("the token travels unencrypted")
    assert proxy.beats[0].path == f"{settings['core_url']}/api/v1/workers/heartbeat"
    assert not server.beats
    puppet(server, **settings, NO_PROXY="core.invalid", worker_name="second").start().connects()
    assert server.beats


def test_https_is_tunnelled_through_a_proxy(https, server, pki, puppet):
    server.tunnel_to = https
    settings = {"core_url": "https://core.invalid", "HTTPS_PROXY": server.url}
    puppet(https, ca_file=pki / "ca.pem", **settings).start().connects()
    assert server.tunnels == ["core.invalid:443"] and not server.beats


def test_empty_certificate_variables_are_unset(https, puppet):
    puppet(https, SSL_CERT_FILE="", SSL_CERT_DIR="").start().says("unknown issuer")


@pytest.mark.parametrize(
    ("issue", "words"),
    [
        ("x509 -req -in csr -CA {0}/ca.pem -CAkey {0}/ca.key", "X.509 version 1"),
        (
            "req -x509 -in csr -CA {0}/ca.pem -CAkey {0}/ca.key -addext basicConstraints=CA:FALSE",
            "with 127.0.0.1 as a subjectAltName",
        ),
        ("req -x509 -in csr -key {0}/server.key -addext basicConstraints=CA:TRUE", "CA:FALSE"),
    ],
)
def test_a_homemade_certificate_gets_plain_words(issue, words, https, pki, puppet, tmp_path):
    openssl(tmp_path, f"req -new -key {pki}/server.key -subj /CN=127.0.0.1 -out csr")
    openssl(tmp_path, f"{issue.format(pki)} -out homemade.pem")
    https.tls.load_cert_chain(tmp_path / "homemade.pem", pki / "server.key")
    assert words in puppet(https, ca_file=pki / "ca.pem").start().says("not trusted")


@pytest.mark.parametrize("setting", ["ca_file", "SSL_CERT_FILE"])
def test_renewed_files_are_used_and_a_bad_one_keeps_the_last(setting, https, pki, puppet, tmp_path):
    def install(**files):
        for name, source in files.items():
            shutil.copy(pki / source, tmp_path / name)

    https.tls.verify_mode = ssl.CERT_REQUIRED
    install(ca="other-ca.pem", certificate="other-ca.pem", key="other-ca.key")
    files = {setting: "ca", "client_cert_file": "certificate", "client_key_file": "key"}
    host = puppet(https, cwd=tmp_path, **files).start()
    host.says("unknown issuer")
    host.do("chdir", "/")
    install(ca="ca.pem", certificate="client.pem", key="client.key")
    host.connects()

    install(key="server.key")
    https.script = [status(503)]
    host.says("keeping the old certificates")
    https.next_beats(2)


def test_a_proxys_failures_name_it_and_not_its_password(server, puppet, stack):
    dead = f"127.0.0.1:{stack.enter_context(reserve_port()).getsockname()[1]}"
    host = puppet(server, core_url="http://core.invalid", HTTP_PROXY=f"me:hunter2@{dead}").start()
    assert host.says("no heartbeat").endswith(
        f"cannot reach the proxy http://{dead} (HTTP_PROXY): connection refused"
    )
    host.finish()
    server.answer = status(407)
    proxy = server.url.replace("//", "//me:hunter%232@")
    host = puppet(server, core_url="http://core.invalid", HTTP_PROXY=proxy).start()
    assert host.says("407").endswith(f"through the proxy {server.url} (HTTP_PROXY)")
    assert server.beats[0].headers["Proxy-Authorization"] == "Basic bWU6aHVudGVyIzI="


def test_a_proxy_may_speak_https(https, pki, puppet):
    settings = {"core_url": "http://other.invalid", "HTTP_PROXY": https.url}
    puppet(https, ca_file=pki / "ca.pem", **settings).start().connects()


def test_fail_fast_works_over_https(https, pki, puppet):
    puppet(https, ca_file=pki / "ca.pem", fail_fast="yes").start().connects()
    assert len(https.health_checks) == len(https.connections) == 1


def test_a_child_forked_during_a_handshake_can_exit(https, pki, launch):
    program = build("tests/c/handshake_fork.c", flags=())
    launch(https, program, "a_fork_waits_for_the_step", ca_file=pki / "ca.pem").succeeds()


@pytest.mark.glibc
@pytest.mark.parametrize("kind", ["program", "shared library"])
def test_a_static_worker_that_is_freed_in_a_destructor_reports(kind, https, pki, launch):
    def answer_then_close(exchange):
        """The final beat then needs a handshake, and so random numbers."""
        by_name(exchange)
        https.close_connections()

    https.answer = answer_then_close
    link = (ROOT / "target/static/libsynapsys.a", "-lm")
    if kind == "program":
        command = [build("tests/c/destructor.c", flags=(), link=link), "as_a_program"]
    else:
        library = build("tests/c/destructor.c", flags=("-shared", "-fPIC"), link=link)
        command = [sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}').start_a_run()"]
    launch(https, *command, ca_file=pki / "ca.pem", shutdown_timeout="1h").succeeds()
    https.reports("once", "idle", 1)
