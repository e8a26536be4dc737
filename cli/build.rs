//! Builds the shared libraries that the command embeds. Cargo neither builds a cdylib for
//! `cargo run` nor installs one, so a second cargo does it, with the same profile and target.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const LIBRARIES: [(&str, &str); 4] = [
    ("roctap-tool", "libroctap"),
    ("roctap-roctx", "libroctap_roctx"),
    ("roctap-ucx", "libroctap_ucx"),
    ("roctap-simulator-sdk", "libroctap_sim_sdk"),
];

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    // Shared by all builds of the command in this profile, whatever their features.
    let target_dir =
        out.ancestors().find(|folder| folder.ends_with(&profile)).unwrap_or(&out).join("embedded");
    let mut built = target_dir.join(&target).join(&profile);
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");

    if env::var_os("CLIPPY_ARGS").is_some() {
        // Clippy makes no program, so empty files will do.
        built = out;
        LIBRARIES
            .iter()
            .try_for_each(|(_, library)| fs::write(built.join(library).with_extension("so"), []))?;
    } else {
        let mut cargo = Command::new(env::var("CARGO")?);
        cargo.args([
            "build",
            "--target",
            &target,
            "--profile",
            if profile == "debug" { "dev" } else { "release" },
        ]);
        cargo.arg("--target-dir").arg(&target_dir).env("CARGO_BUILD_BUILD_DIR", &target_dir);
        cargo.args(LIBRARIES.iter().flat_map(|(package, _)| ["--package", package]));
        if !cargo.status()?.success() {
            return Err("cannot build roctap's libraries".into());
        }
        println!("cargo::rerun-if-changed=../Cargo.lock");
        println!("cargo::rerun-if-changed=../Cargo.toml");
        for (_, library) in LIBRARIES {
            let sources =
                fs::read_to_string(built.join(library).with_extension("d"))?.replace("\\ ", "\0");
            sources.split_whitespace().skip(1).for_each(|source| {
                println!("cargo::rerun-if-changed={}", source.replace('\0', " "))
            });
        }
    }

    let mut hash = DefaultHasher::new();
    for (_, library) in LIBRARIES {
        hash.write(&fs::read(built.join(library).with_extension("so"))?);
    }
    println!("cargo::rustc-env=ROCTAP_LIBRARIES={}", built.display());
    println!("cargo::rustc-env=ROCTAP_LIBRARIES_HASH={:016x}", hash.finish());
    Ok(())
}
