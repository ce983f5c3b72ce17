//! Generates the header, outside the source tree, and gives the shared library its SONAME.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const MAJOR: &str = env!("CARGO_PKG_VERSION_MAJOR");
const MINOR: &str = env!("CARGO_PKG_VERSION_MINOR");
const PATCH: &str = env!("CARGO_PKG_VERSION_PATCH");

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src/ffi");
    println!("cargo::rerun-if-changed=cbindgen.toml");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    generate_header(&out.join("synapsys.h"))?;
    if env::var("CARGO_CFG_TARGET_VENDOR")? != "apple" {
        name_shared_library(&out)?;
    }
    Ok(())
}

fn generate_header(path: &Path) -> Result<(), Box<dyn Error>> {
    let mut config = cbindgen::Config::from_file("cbindgen.toml")?;
    config.header = Some(fs::read_to_string("src/ffi/preamble.h")?.trim_end().into());
    config.trailer = Some(fs::read_to_string("src/ffi/inline.h")?);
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
    cbindgen::Builder::new()
        .with_config(config)
        .with_src("src/ffi/mod.rs")
        .generate()?
        .write_to_file(path);
    Ok(())
}

/// Programs look for the library by its SONAME, so that name must exist beside it.
fn name_shared_library(out: &Path) -> Result<(), Box<dyn Error>> {
    let soname = format!("libsynapsys.so.{MAJOR}");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname}");
    // OUT_DIR is <profile>/build/<package>/out.
    let link = out.ancestors().nth(3).ok_or("OUT_DIR is not inside a profile")?.join(soname);
    if !link.is_symlink() {
        std::os::unix::fs::symlink("libsynapsys.so", link)?;
    }
    Ok(())
}
