"""The ABI only ever grows. Run as a script, this adds what is new to the baseline."""

import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import RELEASE, ROOT

BASELINE = ROOT / "tests/data/abi.txt"
HEADER = (ROOT / "include/synapsys.h").read_text()
SHARED, STATIC = RELEASE / "libsynapsys.so", ROOT / "target/static/libsynapsys.a"


def output(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def declarations(header):
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    for name, value in re.findall(r"^#define (SYNAPSYS_\w+) (-?\d+)$", code, re.MULTILINE):
        if "VERSION" not in name:
            yield f"constant {name} = {value}"
    for found in re.findall(
        r"^(?!extern)([a-z][^;{}]*synapsys_[^;{}]*?)(?:;| \{\n    (?!/))", code, re.M
    ):
        words = " ".join(found.replace("SYNAPSYS_INLINE", "inline").split())
        # The names of parameters are no part of it.
        yield "declaration " + re.sub(r"(?<=[\w*]) ?(?<=[ *])\w+(?=,|\)$)", "", words)


def layouts(header):
    """As the C compiler sees them."""
    prints = []
    for struct, body in re.findall(r"^typedef struct (\w+) \{(.*?)\}", header, re.M | re.S):
        figures = f"sizeof({struct}), _Alignof({struct})"
        prints.append(f'printf("struct {struct} size %zu align %zu\\n", {figures});')
        for kind, field in re.findall(r"^    (\w+) (\w+)", body, re.MULTILINE):
            figures = f"offsetof({struct}, {field}), sizeof((({struct} *)0)->{field})"
            prints.append(
                f'printf("field {struct}.{field} {kind} offset %zu size %zu\\n", {figures});'
            )
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.c").write_text(f"{header}\nint main(void) {{ {''.join(prints)} }}")
        output("cc", f"{folder}/main.c", "-o", f"{folder}/main")
        return output(f"{folder}/main").splitlines()


def defined_symbols(*arguments):
    return set(
        re.findall(r"^\w+ \w (\S+)$", output("nm", "--defined-only", *arguments), re.MULTILINE)
    )


def dynamic_entries(kind):
    return re.findall(rf"{kind}\s+(\S+)", output("objdump", "-p", SHARED))


def current(header=HEADER):
    symbols = [f"symbol {name}" for name in defined_symbols("-D", SHARED)]
    return {
        *declarations(header),
        *layouts(header),
        *symbols,
        f"soname {dynamic_entries('SONAME')[0]}",
    }


def broken_by(header):
    return set(BASELINE.read_text().splitlines()) - current(header)


def test_nothing_in_the_baseline_has_changed():
    assert broken_by(HEADER) == set()


@pytest.mark.parametrize(
    ("old", "new", "is_break"),
    [
        ("SYNAPSYS_CLOSED 2", "SYNAPSYS_CLOSED 3", True),
        ("char text[1024];", "char text[1024];\n    int32_t more;", True),
        ("int32_t level;", "uint32_t level;", True),
        ("int64_t synapsys_run_id", "int32_t synapsys_run_id", True),
        ("bool known", "int known", True),
        ("typedef int32_t synapsys_result", "typedef int64_t synapsys_result", True),
        ("(int32_t level, ", "(int64_t level, ", True),
        ("bool known", "bool is_known", False),
        (
            "#define SYNAPSYS_OK",
            "#define SYNAPSYS_NEW 9\nint synapsys_new(void);\n#define SYNAPSYS_OK",
            False,
        ),
    ],
)
def test_the_guard_tells_a_break_from_an_addition(old, new, is_break):
    assert old in HEADER and bool(broken_by(HEADER.replace(old, new))) == is_break


def test_both_libraries_export_the_headers_functions_and_nothing_else():
    declared = set(
        re.findall(r"^(?!static|typedef)\w[\w ]* \*?(synapsys_\w+)\(", HEADER, re.MULTILINE)
    )
    assert defined_symbols("-D", SHARED) == defined_symbols("-g", STATIC) == declared


def test_the_shared_library_is_small_and_needs_only_the_c_runtime(tmp_path):
    runtime = r"(libc|libm|libdl|libpthread|libgcc_s|ld-linux[\w-]*)\.so\.\d"
    assert all(re.fullmatch(runtime, name) for name in dynamic_entries("NEEDED"))
    output("strip", SHARED, "-o", tmp_path / "stripped")
    assert (tmp_path / "stripped").stat().st_size <= 4_000_000


if __name__ == "__main__":
    known = BASELINE.read_text().splitlines() if BASELINE.exists() else []
    BASELINE.write_text("".join(f"{line}\n" for line in sorted({*known, *current()})))
