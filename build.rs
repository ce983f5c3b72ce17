//! For the C library, in `ffi`: generates the headers, outside the source tree, compiles its one C
//! file, and gives the shared library the name that programs look for.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const MAJOR: &str = env!("CARGO_PKG_VERSION_MAJOR");
const MINOR: &str = env!("CARGO_PKG_VERSION_MINOR");
const PATCH: &str = env!("CARGO_PKG_VERSION_PATCH");
/// The number in the shared library's name. It changes only if programs must be linked again.
const ABI: &str = include_str!("ffi/abi-version").trim_ascii();

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    generate_header(&out.join("synapsys.h"))?;
    generate_declarations(&out.join("synapsys_ffi.h"))?;
    println!("cargo::rustc-check-cfg=cfg(can_redirect_imports)");
    if can_redirect_imports()? {
        println!("cargo::rustc-cfg=can_redirect_imports");
        compile_stdio_wrappers(&out)?;
    }
    match env::var("CARGO_CFG_TARGET_OS")?.as_str() {
        "windows" => {}
        "macos" => println!(
            "cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libsynapsys.{ABI}.dylib"
        ),
        _ => name_shared_library(&out),
    }
    Ok(())
}

fn generate_header(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut config = cbindgen::Config::from_file("cbindgen.toml")?;
    config.header = Some(fs::read_to_string("src/preamble.h")?.trim_end().into());
    config.trailer = Some(fs::read_to_string("src/inline.h")?);
    config.after_includes = Some(format!(
        "
/**
 * The version of this header. `synapsys_version` gives that of the library.
 */
#define SYNAPSYS_VERSION \"{MAJOR}.{MINOR}.{PATCH}\"
#define SYNAPSYS_VERSION_MAJOR {MAJOR}
#define SYNAPSYS_VERSION_MINOR {MINOR}
#define SYNAPSYS_VERSION_PATCH {PATCH}"
    ));
    let mut header = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs");
    builder.generate()?.write(&mut header);
    // C89 has no comments of the kind that cbindgen puts after these.
    let text = String::from_utf8(header)?
        .replace("// __cplusplus", "/* __cplusplus */")
        .replace("// extern \"C\"", "/* extern \"C\" */");
    Ok(fs::write(path, text)?)
}

/// The same ABI for the parsers of PHP, LuaJIT and cffi, which have no preprocessor.
fn generate_declarations(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut config = cbindgen::Config::from_file("cbindgen.toml")?;
    config.sys_includes.clear();
    (config.cpp_compat, config.documentation) = (false, false);
    let mut header = Vec::new();
    let builder = cbindgen::Builder::new().with_config(config).with_src("src/lib.rs");
    builder.generate()?.write(&mut header);
    let mut text = format!(
        "/* Generated. The declarations of synapsys.h, which explains them, for an FFI to load. */
enum {{ SYNAPSYS_VERSION_MAJOR = {MAJOR} }};
enum {{ SYNAPSYS_VERSION_MINOR = {MINOR} }};
enum {{ SYNAPSYS_VERSION_PATCH = {PATCH} }};
"
    );
    for line in String::from_utf8(header)?.lines().filter(|line| !line.is_empty()) {
        text += &match line.strip_prefix("#define ").and_then(|rest| rest.split_once(' ')) {
            Some((name, value)) => format!("enum {{ {name} = {value} }};\n"),
            None => format!("{line}\n"),
        };
    }
    Ok(fs::write(path, text)?)
}

/// Whether `src/stdio_capture` knows the target's loader and its relocations.
fn can_redirect_imports() -> Result<bool, env::VarError> {
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}"));
    Ok(target("OS")? == "linux"
        && target("ENV")? == "gnu"
        && target("POINTER_WIDTH")? == "64"
        && ["x86_64", "aarch64"].contains(&target("ARCH")?.as_str()))
}

fn compile_stdio_wrappers(header_folder: &Path) -> Result<(), cc::Error> {
    cc::Build::new()
        .file("src/stdio_capture/glibc/wrappers.c")
        .include(header_folder)
        .std("gnu11")
        // A cancellation unwinds through the wrappers, and must find no handler there: Zig links
        // an unwinder of its own, which crashes when it is called from glibc's.
        .flag("-fno-exceptions")
        .flag("-fasynchronous-unwind-tables")
        // A packager's CFLAGS may ask for GCC's bytecode, which Rust's linker cannot read.
        .flag("-fno-lto")
        .try_compile("stdio_wrappers")
}

/// Programs look for the library by its SONAME, so that name should exist beside it. Cargo does not
/// say where that is, so this is a courtesy to a bare `cargo build`; `make` does not rely on it.
fn name_shared_library(out: &Path) {
    let soname = format!("libsynapsys.so.{ABI}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    #[cfg_attr(not(unix), allow(unused))]
    let profile = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    #[cfg(unix)]
    let _ = profile.map(|folder| std::os::unix::fs::symlink("libsynapsys.so", folder.join(soname)));
}
