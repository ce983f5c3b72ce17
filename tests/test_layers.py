"""The Rust files depend on each other in one direction only.

A file imports another if a `use` item, or a path that begins with `crate`, `super`, `self` or a
child module, leads to an item that the other defines. Re-exports are followed to the definition,
and a `pub use` is itself no import. Code under `#[cfg(test)]` is left out.
"""

import re

import pytest

from harness import ROOT

# A module may import those in its own row, and those in later rows.
LAYERS = [
    ["worker"],
    ["dispatch"],
    ["run"],
    ["recovery"],
    ["heartbeat"],
    ["transport"],
    ["state_dir"],
    ["process", "wire", "output", "config", "log", "error", "sync"],
    ["sys"],
]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]* | /\*.*?\*/ | \bb?r(\#*)".*?"\1 | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])'""",
    re.VERBOSE | re.DOTALL,
)
TEST_ATTRIBUTE = re.compile(r"#\[cfg\((?:test|all\(test\b[^\]]*)\)\]")
USE_ITEM = re.compile(r"(\bpub(?:\([^)]*\))?\s+)?\buse\s+([^;]+);")
INLINE_PATH = re.compile(r"(?<![\w:])\w+(?:::\w+)+")


def without_tests(code):
    """Cuts each item, field or statement that is marked as being for tests."""
    while attribute := TEST_ATTRIBUTE.search(code):
        rest = code[attribute.end() :]
        is_item = re.match(r"\s*(#\[.*\]\s*)*(pub\S*\s+)?(\w+\s+)?(fn|impl|struct|enum)\b", rest)
        depth = 0
        for end, character in enumerate(rest):
            depth += (character in "([{") - (character in ")]}")
            if depth < 0 or (depth == 0 and character in ("};" if is_item else "};,")):
                rest = rest[end if depth < 0 else end + 1 :]
                break
        code = code[: attribute.start()] + rest
    return code


def use_paths(tree):
    """Yields each name that a `use` binds, with its path: `a::{b as c}` gives `c` and `[a, b]`."""
    prefixes, path, alias = [[]], [], None
    for token in re.findall(r"\bas\s+\w+|\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                whole = prefixes[-1] + ([] if path == ["self"] else path)
                yield alias or whole[-1], whole
            if token == "}":
                prefixes.pop()
            path, alias = [], None
        elif " " in token:
            alias = token.split()[-1]
        else:
            path.append(token)


class Module:
    def __init__(self, file):
        self.file = file
        code = without_tests(COMMENT_OR_LITERAL.sub('""', file.read_text()))
        self.child_names = re.findall(r"\bmod\s+(\w+)\s*;", code)
        self.bindings, self.paths = [], []
        for visibility, tree in USE_ITEM.findall(code):
            for name, path in use_paths(tree):
                self.bindings.append((name, path))
                if not visibility:
                    self.paths.append(path)
        body = re.sub(r"\bmod\s+\w+\s*;", "", USE_ITEM.sub("", code))
        self.paths += [path.split("::") for path in INLINE_PATH.findall(body)]
        # A file may itself use a name that it re-exports.
        self.words = set(re.findall(r"\w+", body))
        self.paths += [path for name, path in self.bindings if name in self.words]


class Crate:
    """The modules of a crate, each under its path from the root, such as `("config", "table")`."""

    def __init__(self, root_file):
        self.folder, self.modules = root_file.parent, {}
        self.load((), root_file)

    def load(self, name, file):
        self.modules[name] = module = Module(file)
        for child in module.child_names:
            stem = self.folder.joinpath(*name, child)
            single = stem.with_suffix(".rs")
            self.load((*name, child), single if single.exists() else stem / "mod.rs")

    def resolve(self, start, path, seen=frozenset()):
        """Returns the modules that define what `path` names in the module `start`.

        There are several if a name is bound once for each platform, and none for another crate's.
        """
        module = self.modules[start]
        local_names = ("crate", "super", "self", *module.child_names, *dict(module.bindings))
        return self.follow(start, path, seen) if path[0] in local_names else set()

    def follow(self, name, path, seen):
        """Walks `path` from the module `name`. `seen` ends a loop, as in `use url::url`."""
        if not path:
            # Naming a module imports nothing yet. The paths that go on through that name do.
            return set()
        first, *rest = path
        module = self.modules[name]
        steps = {child: (*name, child) for child in module.child_names}
        steps |= {"crate": (), "super": name[:-1], "self": name}
        if first in steps:
            return self.follow(steps[first], rest, seen)
        targets = [target for bound, target in module.bindings if bound == first != "*"]
        if not targets and first not in module.words:
            targets = [[*glob[:-1], first] for bound, glob in module.bindings if bound == "*"]
        if not targets:
            return {name}
        if (name, first) in seen:
            return set()
        seen |= {(name, first)}
        return {found for target in targets for found in self.resolve(name, target + rest, seen)}

    def imports(self):
        """Returns each pair of an importing module and an imported one."""
        return {
            (name, target)
            for name, module in self.modules.items()
            for path in module.paths
            for target in self.resolve(name, path)
            if target != name
        }

    def file_name(self, name):
        return self.modules[name].file.relative_to(self.folder).as_posix()


def mutual_imports(crate):
    imports = crate.imports()
    pairs = [(a, b) for a, b in imports if a < b and (b, a) in imports]
    return sorted(f"{crate.file_name(a)} <-> {crate.file_name(b)}" for a, b in pairs)


def upward_imports(crate):
    row_of = {name: row for row, names in enumerate(LAYERS) for name in names}
    return sorted(
        f"{crate.file_name(a)} -> {crate.file_name(b)}"
        for a, b in crate.imports()
        if a and b and a[0] in row_of and b[0] in row_of and row_of[a[0]] > row_of[b[0]]
    )


@pytest.mark.parametrize(
    "root_file", ["src/lib.rs", "command/src/main.rs", "tools/devcore/src/lib.rs"]
)
def test_no_two_files_import_each_other(root_file):
    crate = Crate(ROOT / root_file)
    assert crate.imports()
    assert mutual_imports(crate) == []


def test_imports_point_down_the_layers():
    assert upward_imports(Crate(ROOT / "src/lib.rs")) == []


def test_every_module_has_a_layer():
    modules = Crate(ROOT / "src/lib.rs").modules[()].child_names
    assert sorted(modules) == sorted(name for row in LAYERS for name in row)


@pytest.mark.parametrize(
    ("code", "is_import"),
    [
        ("use crate::worker::api::Worker;", True),
        ("use crate::{worker::{self, Renamed as Other}};", True),
        ("use crate::worker; fn f() { worker::Renamed::new() }", True),
        ("fn f() { super::Renamed::new() }", True),
        ("pub use crate::Renamed; fn f(_: Renamed) {}", True),
        ("#[cfg(test)] use crate::Other; use crate::Renamed;", True),
        ("struct S { #[cfg(test)] a: u8, b: crate::Renamed }", True),
        ("pub use crate::Renamed;", False),
        ("use other_crate::Renamed;", False),
        ('// crate::Renamed\nconst A: &str = "crate::Renamed";', False),
        ("#[cfg(test)] mod tests { const A: char = '}'; use crate::Renamed; }", False),
        ("#[cfg(test)] fn f<A, B>() { crate::Renamed::new() }", False),
    ],
)
def test_what_counts_as_an_import(code, is_import, tmp_path):
    files = {
        "lib.rs": "mod sys; mod worker; pub use worker::Renamed;",
        "worker/mod.rs": "pub mod api; pub use api::Worker as Renamed;",
        "worker/api.rs": "use crate::sys::Flag; pub struct Worker;",
        "sys.rs": f"pub struct Flag; {code}",
    }
    (tmp_path / "worker").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    crate = Crate(tmp_path / "lib.rs")
    assert mutual_imports(crate) == ["sys.rs <-> worker/api.rs"] * is_import
    assert ("sys.rs -> worker/api.rs" in upward_imports(crate)) == is_import
