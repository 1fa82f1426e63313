//! What `compile` writes, and what it leaves alone.

use crate::user::Folder;

#[test]
fn the_same_model_gives_the_same_bytes_anywhere() {
    let folder = Folder::with(&["base"]);
    let model = folder.read("base.onnx");
    assert_eq!(folder.run("compile base.onnx").exits(0).out, "base.plan.json\n");
    assert_eq!(
        folder.names(),
        ["base.jsonl", "base.layers", "base.onnx", "base.plan.json", "base.wgsl"]
    );
    let mut alone = folder.command(crate::user::ONEPLAN);
    alone.args(["compile", "base.onnx", "-o", "a/b"]).env("RAYON_NUM_THREADS", "1");
    crate::user::Ran::of(&mut alone, b"").exits(0);
    for name in ["base.layers", "base.onnx", "base.plan.json", "base.wgsl"] {
        assert!(folder.read(name) == folder.read(&format!("a/b/{name}")), "{name}");
    }
    assert!(folder.read("base.onnx") == model);
    let permissions = |name| folder.path(name).metadata().unwrap().permissions();
    assert_eq!(permissions("base.plan.json"), permissions("base.jsonl"));
}

#[test]
fn another_folder_gets_all_that_the_plan_needs() {
    let folder = Folder::with(&["external-data"]);
    folder.run("compile external-data.onnx -o out").exits(0);
    std::fs::remove_file(folder.path("external-data.onnx.data")).unwrap();
    let cases = folder.text("external-data.jsonl");
    for device in ["gpu", "cpu"] {
        let line = format!("run out/external-data.plan.json --device {device}");
        folder.feed(&line, &cases).exits(0).answers(&cases);
    }
}

#[test]
fn a_different_model_is_replaced_only_by_force() {
    let folder = Folder::with(&["no-encoder"]);
    folder.write("out/no-encoder.onnx", "precious");
    folder.run("compile no-encoder.onnx -o out").exits(2).complains("--force");
    assert_eq!(folder.text("out/no-encoder.onnx"), "precious");
    assert!(!folder.path("out/no-encoder.plan.json").exists());
    folder.run("compile no-encoder.onnx -o out --force").exits(0);
    folder.run("compile no-encoder.onnx -o out --check").exits(0);
}

#[test]
#[cfg(unix)]
fn no_input_is_overwritten_and_a_failure_writes_nothing() {
    let folder = Folder::with(&["no-encoder", "explicit-masks"]);
    folder.copy(&folder.path("no-encoder.onnx"), "odd.wgsl");
    std::os::unix::fs::symlink("odd.wgsl", folder.path("odd.onnx")).unwrap();
    let before = folder.names();
    folder.run("compile odd.onnx --force").exits(2).complains("overwrite an input");
    folder.run("compile explicit-masks.onnx -o out").exits(1).complains("--dim");
    folder.run("compile no-encoder.onnx -o no-encoder.jsonl").exits(2).complains("cannot write");
    assert_eq!(folder.names(), before);
    assert!(folder.read("odd.wgsl") == folder.read("no-encoder.onnx"));
}

#[test]
fn check_says_what_is_stale_and_writes_nothing() {
    let folder = Folder::with(&["no-encoder", "base"]);
    let check = || folder.run("compile base.onnx --check");
    check().exits(1).prints(r#"cannot read "base.plan.json""#);
    folder.run("compile base.onnx").exits(0);
    for name in ["base.plan.json", "base.wgsl"] {
        folder.write(name, folder.text(name).replace('\n', "\r\n"));
    }
    check().exits(0).prints("up to date");

    folder.write("base.wgsl", folder.text("base.wgsl").replacen('\n', "\n// edited\n", 1));
    check().exits(1).prints(r#""base.wgsl" differs from line 2"#);
    folder.write("base.plan.json", folder.text("base.plan.json").replace(":0.0002,", ":0.5,"));
    check().exits(1).prints("tolerance was 0.5, and is now 0.0002");
    folder.copy(&folder.path("no-encoder.onnx"), "base.onnx");
    check().exits(1).prints(r#"the model file "base.onnx" has changed"#);
    assert!(folder.text("base.wgsl").contains("// edited"));
}

#[test]
fn paths_may_hold_spaces_and_any_letters() {
    let folder = Folder::with(&["no-encoder"]);
    let (model, cases) = ("mina modeller/å 模型 #1%20.v2.onnx", folder.text("no-encoder.jsonl"));
    folder.copy(&folder.path("no-encoder.onnx"), model);
    folder.write("fall ö.jsonl", &cases);
    let plan = folder.run_args(&["compile", model, "-o", "ut data/é"]).exits(0).out;
    assert!(plan.ends_with("å 模型 #1%20.v2.plan.json\n"), "{plan}");
    for device in ["gpu", "cpu"] {
        let args = ["run", plan.trim_end(), "--input", "fall ö.jsonl", "--device", device];
        folder.run_args(&args).exits(0).answers(&cases);
    }
}
