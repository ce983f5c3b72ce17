"""The ctypes declarations say what synapsys.h says."""

import ctypes
import re
from importlib.metadata import version

import libsynapsys
from harness import ROOT
from libsynapsys import _native

HEADER = re.sub(r"/\*.*?\*/", "", (ROOT / "include/synapsys.h").read_text(), flags=re.DOTALL)
TYPES = {
    "void": None,
    "bool": ctypes.c_bool,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "size_t": ctypes.c_size_t,
    "char*": ctypes.c_char_p,
    "void*": ctypes.c_void_p,
    "void**": ctypes.POINTER(ctypes.c_void_p),
    "synapsys_worker*": ctypes.c_void_p,
    "synapsys_run*": ctypes.c_void_p,
    "synapsys_run**": ctypes.POINTER(ctypes.c_void_p),
    "synapsys_error*": ctypes.POINTER(_native.Error),
    "synapsys_event*": ctypes.POINTER(_native.Event),
    "synapsys_body_fn": ctypes.c_void_p,
    **dict.fromkeys(re.findall(r"typedef int32_t (\w+);", HEADER), ctypes.c_int32),
}


def ctype(declared):
    return TYPES[re.sub(r"\b(const|struct)\b|\s", "", declared)]


def test_functions():
    for name, signature in _native.SIGNATURES.items():
        result, arguments = re.search(
            rf"^(\w[\w *]*)\b{name}\((.*?)\);", HEADER, re.M | re.S
        ).groups()
        types = [re.sub(r"\w+$", "", each) for each in arguments.split(",") if each != "void"]
        assert signature == [ctype(each) for each in [result, *types]], name


def test_every_function_in_use_is_declared():
    source = "".join(path.read_text() for path in ROOT.glob("bindings/python/src/*/*.py"))
    assert set(re.findall(r"\.(synapsys_\w+)", source)) == set(_native.SIGNATURES)


def test_structs():
    for name, struct in [("synapsys_error", _native.Error), ("synapsys_event", _native.Event)]:
        body = re.search(rf"struct {name} {{(.*?)}}", HEADER, re.S)[1]
        fields = re.findall(r"(\w+) (\w+)(?:\[(\d+)\])?;", body)
        assert list(struct._fields_) == [
            (field, {"char": ctypes.c_char}[kind] * int(length) if length else ctype(kind))
            for kind, field, length in fields
        ]


def test_constants():
    defined = dict(re.findall(r"#define SYNAPSYS_(\w+) (-?\d+)\n", HEADER))
    ours = {n: v for n, v in vars(_native).items() if n.isupper() and isinstance(v, int)}
    assert ours and ours == {name: int(defined[name]) for name in ours}


def test_versions():
    assert f'#define SYNAPSYS_VERSION "{libsynapsys.__version__}"' in HEADER
    assert version("libsynapsys") == libsynapsys.__version__
