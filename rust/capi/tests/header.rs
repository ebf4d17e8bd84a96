//! The committed header is the one that the source gives. `make header` rewrites it.

#[test]
fn the_header_is_up_to_date() {
    let config = cbindgen::Config::from_file("cbindgen.toml").unwrap();
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src("src/lib.rs").generate().unwrap();
    if std::env::var_os("WRITE_HEADER").is_some() {
        bindings.write_to_file("include/reshuffle.h");
    }
    let mut generated = Vec::new();
    bindings.write(&mut generated);
    assert_eq!(
        String::from_utf8(generated).unwrap(),
        std::fs::read_to_string("include/reshuffle.h").unwrap()
    );
}
