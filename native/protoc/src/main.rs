//! The part of `protoc` that `prost-build` calls: `.proto` files in, a descriptor set out.
//!
//! The Lance crates compile their messages at build time. This lets them build on a machine that
//! has only Rust and a C compiler.

use std::{env, error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let mut includes = Vec::new();
    let mut files = Vec::new();
    let mut output = None;

    let mut args = env::args().skip(1);
    while let Some(arg) = args.next() {
        match arg.as_str() {
            "-I" => includes.extend(args.next()),
            "-o" => output = args.next(),
            // The flags that `prost-build` passes ask for what is always on here.
            flag if flag.starts_with("--") => {}
            _ => files.push(arg),
        }
    }

    let output = output.ok_or("usage: lancewright-protoc -o FILE [-I FOLDER]... PROTO...")?;
    let mut compiler = protox::Compiler::new(includes)?;
    compiler.include_imports(true).include_source_info(true).open_files(files)?;
    Ok(fs::write(output, compiler.encode_file_descriptor_set())?)
}
