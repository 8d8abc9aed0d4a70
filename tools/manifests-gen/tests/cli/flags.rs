use crate::harness::*;

#[test]
fn a_bad_value_exits_with_2_and_writes_nothing() {
    let long_name = "a".repeat(64);
    for flag in [
        ["--name", ""],
        ["--name", "a/b"],
        ["--name", &long_name],
        ["--profile-name", ""],
        ["--profile-name", ".."],
        ["--profile-name", "a/b"],
        ["--platform", "aws"],
        ["--install-order", "1.5"],
        ["--attribute", "key"],
        ["--attribute", "=value"],
        ["--namespace", "Upper"],
        ["--allowed-registry", ""],
        ["--kustomize-dir", "as-well-as-input"],
        ["--unknown", "x"],
    ] {
        let run = generate(&[core("ConfigMap", "a")], &flag);
        run.ends(2, "error: ", &[flag[0]]);
        assert!(!run.path("").exists());
    }
}

#[test]
fn the_output_root_the_name_and_a_source_are_required() {
    let required = ["--manifests-path=out", "--name=p", "--input=-"];
    for missing in required {
        let flags: Vec<_> = required.into_iter().filter(|flag| *flag != missing).collect();
        Run::bare("", &flags).ends(2, "required", &[missing.split('=').next().unwrap()]);
    }
}

#[test]
fn metadata_has_sorted_keys_and_string_attributes_whose_last_value_wins() {
    let flags = "--platform oVirt --install-order -5 --self-image-ref=r/a:1 --attribute v=1 --attribute v=1.10 \
                 --attribute a=b=c --attribute empty=";
    let run = generate(&[core("ConfigMap", "a")], &flags.split(' ').collect::<Vec<_>>());
    assert_eq!(
        run.file("metadata.yaml"),
        "attributes:\n  a: b=c\n  empty: \"\"\n  v: \"1.10\"\ninstallOrder: -5\nname: p\nocpPlatform: oVirt\nselfImageRef: r/a:1\n"
    );
}

#[test]
fn metadata_leaves_out_what_is_empty_or_zero() {
    let run = generate(&[core("ConfigMap", "a")], &["--install-order=0", "--self-image-ref="]);
    assert_eq!(run.file("metadata.yaml"), "name: p\n");
    assert_eq!(run.stderr, "");
}
