use serde_json::json;

use crate::harness::*;

#[test]
fn a_bad_value_exits_with_2_and_writes_nothing() {
    let long_name = "a".repeat(64);
    for flag in [
        ["--name", ""],
        ["--name", "a/b"],
        ["--name", &long_name],
        ["--profile-name", ".."],
        ["--profile-name", "a/b"],
        ["--platform", "aws"],
        ["--install-order", "1.5"],
        ["--attribute", "key"],
        ["--attribute", "=value"],
        ["--namespace", "Upper"],
        ["--install-order", "09"],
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

fn with_flags(flags: &[&str]) -> Run {
    generate(&[core("ConfigMap", "a")], flags)
}

#[test]
fn one_dash_does_as_well_as_two() {
    let flags = "-manifests-path out -input=in.yaml -name q -attribute a=b -attribute=c=d -manifests-summary";
    let run = Run::bare(stream(&[core("ConfigMap", "a")]), &Vec::from_iter(flags.split(' ')));
    assert_eq!(run.file("metadata.yaml"), "attributes:\n  a: b\n  c: d\nname: q\n");
    assert!(run.file("manifests-summary.yaml").contains("ConfigMap"));
}

#[test]
fn the_word_after_a_flag_is_its_value_even_if_it_looks_like_a_flag() {
    let run = with_flags(&["-self-image-ref", "-name", "--attribute", "--platform=AWS"]);
    let metadata = bulkhead_yaml::document(&run.file("metadata.yaml")).unwrap();
    assert_eq!(metadata, json!({"name": "p", "selfImageRef": "-name", "attributes": {"--platform": "AWS"}}));
    with_flags(&["-platform"]).ends(2, "error: ", &["--platform"]);
}

#[test]
fn a_switch_takes_a_value_only_after_an_equals_sign() {
    for (value, written) in [("true", true), ("1", true), ("T", true), ("false", false), ("0", false), ("", false)] {
        let run = with_flags(&["-manifests-summary", &format!("-manifests-summary={value}")]);
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        assert_eq!(run.path("default/manifests-summary.yaml").exists(), written, "{value}");
    }
    with_flags(&["-manifests-summary=yes"]).ends(2, "error: ", &["--manifests-summary"]);
    with_flags(&["-manifests-summary", "false"]).ends(2, "error: ", &["'false'"]);
}

#[test]
fn an_empty_value_leaves_a_flag_unset() {
    let optional = "platform profile-name install-order protect-cluster-resource self-image-ref attribute namespace \
                    allowed-registry kustomize-dir kustomize kustomize-arg";
    for name in optional.split(' ') {
        assert_eq!(with_flags(&[&format!("-{name}"), ""]).file("metadata.yaml"), "name: p\n", "{name}");
    }
    assert_eq!(with_flags(&["-platform=AWS", "-platform="]).file("metadata.yaml"), "name: p\n");
}

#[test]
fn an_integer_has_the_base_of_its_prefix() {
    for (text, order) in [("+20", 20), ("-0x1F", -31), ("010", 8), ("0o17", 15), ("0b11", 3), ("1_000", 1000)] {
        let metadata = with_flags(&["-install-order", text]).file("metadata.yaml");
        assert_eq!(metadata, format!("installOrder: {order}\nname: p\n"));
    }
}
