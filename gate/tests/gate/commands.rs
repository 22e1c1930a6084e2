//! The whole program, with real git and cargo and a stand-in for criterion.

use cargo_perf_gate::git::Repository;

use crate::scratch::Scratch;

const MANIFEST: &str = "[package]\nname = 'subject'\nversion = '1.2.3'\nedition = '2021'\n\
                        [lib]\nbench = false\n[[bench]]\nname = 'timed'\nharness = false\n";

/// A committed crate whose benchmark takes as long as `expression` says.
fn crate_taking(expression: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("Cargo.toml", MANIFEST);
    scratch.write("benches/timed.rs", include_str!("fixtures/stand_in.rs"));
    set_time(&scratch, expression);
    scratch.commit("Start");
    scratch
}

fn set_time(scratch: &Scratch, expression: &str) {
    scratch.write("src/lib.rs", &format!("pub fn nanoseconds() -> usize {{ {expression} }}"));
}

#[test]
fn a_change_that_adds_a_workspace_is_gated_and_builds_are_reused() {
    let scratch = crate_taking("100");
    scratch.write("Cargo.toml", &format!("{MANIFEST}[workspace]\n"));
    set_time(&scratch, "120");
    scratch.gate(&["HEAD"]).check(1, &["REGRESSION kernel: 1.200", "Reproduce: cargo perf-gate "]);
    scratch.gate(&["HEAD"]).check(1, &["reusing the build of the working tree"]);
    set_time(&scratch, "101");
    scratch.gate(&["HEAD"]).check(0, &["reusing the build of ", "building the working tree"]);
    assert!(!scratch.path("Cargo.lock").exists());
}

#[test]
fn each_side_finds_its_own_files_at_the_paths_compiled_into_it() {
    let scratch =
        crate_taking(r#"std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/data")).unwrap().len()"#);
    scratch.write("data", "1234");
    scratch.commit("Add data");
    scratch.write("data", "123456");
    scratch.gate(&["HEAD"]).check(1, &["kernel: 1.500"]);
}

#[test]
fn a_build_is_not_reused_once_a_variable_that_it_read_has_changed() {
    let scratch = crate_taking(r#"env!("COST").parse().unwrap()"#);
    scratch.gate_with(&[("COST", "100")], &["HEAD"]).check(0, &["100.00 ns  100.00 ns"]);
    scratch.gate_with(&[("COST", "200")], &["HEAD"]).check(0, &["200.00 ns  200.00 ns"]);
}

#[cfg(target_os = "linux")]
#[test]
fn benchmarks_get_what_cargo_would_give_them() {
    let scratch = crate_taking(
        r#"let variable = |name| std::env::var(name).expect(name);
           assert_eq!(variable("FROM_TABLE"), "table");
           assert_eq!(variable("FROM_RUNNER"), "a b");
           assert_eq!(variable("FROM_SCRIPT"), "script");
           assert_eq!(variable("CARGO_PKG_VERSION"), "1.2.3");
           assert!(cfg!(from_flags) && std::path::Path::new("Cargo.toml").exists());
           #[link(name = "cost")]
           extern "C" { fn cost() -> usize; }
           unsafe { cost() }"#,
    );
    // The program cannot start unless this shared library is on its path.
    let script = r#"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        let mut rustc = std::process::Command::new(std::env::var("RUSTC").unwrap());
        assert!(rustc.args(["--crate-type=cdylib", "cost.rs", "--out-dir", &out]).status().unwrap().success());
        println!("cargo:rustc-link-search={out}\ncargo:rustc-env=FROM_SCRIPT=script");
    }"#;
    scratch.write("build.rs", script);
    let set_cost = |cost| {
        scratch.write("cost.rs", &format!("#[no_mangle] extern \"C\" fn cost() -> usize {{ {cost} }}"))
    };
    set_cost(100);
    let host = cargo_config2::Config::load().unwrap().host_triple().unwrap().to_owned();
    let settings = format!(
        "env.FROM_TABLE = 'table'\nbuild.rustflags = ['--cfg=from_flags']\n\
         target.{host}.runner = ['env', 'FROM_RUNNER=a b']\n"
    );
    scratch.write(".cargo/config.toml", &settings);
    scratch.commit("Depend on cargo");
    set_cost(130);
    scratch.gate(&["HEAD"]).check(1, &["kernel: 1.300"]);
}

#[test]
fn history_and_bisection_cope_with_merges_broken_commits_and_a_dirty_tree() {
    let scratch = crate_taking("100");
    scratch.git(&["tag", "good"]);
    set_time(&scratch, "no such thing");
    scratch.commit("Break the build");
    set_time(&scratch, "100");
    scratch.commit("Mend it");
    scratch.git(&["switch", "--create", "branch"]);
    set_time(&scratch, "110");
    scratch.commit("Add work");
    scratch.commit("Do nothing");
    scratch.git(&["switch", "main"]);
    scratch.git(&["merge", "--no-ff", "--message=Merge", "branch"]);
    set_time(&scratch, "111");

    scratch
        .gate(&["--history", "good.."])
        .check(1, &["(Break the build): cannot build", "(Merge) takes 1.100"]);
    scratch.gate(&["--history", "good..HEAD^"]).check(0, &["2 of 3"]);
    assert!(scratch.read("target/perf-gate/history/1/history.svg").contains("Merge"));
    assert!(scratch.read("target/perf-gate/history/2/summary.md").contains("pass"));

    scratch.gate(&["--bisect", "good"]).check(1, &["CAUSE kernel", "(Add work) takes 1.100"]);
    set_time(&scratch, "220");
    scratch.gate(&["--bisect", "good"]).check(1, &["(uncommitted changes) takes 2.000"]);
}

#[test]
fn a_line_starts_at_the_last_commit_that_both_ends_have() {
    let scratch = Scratch::new();
    scratch.commit("root");
    scratch.git(&["branch", "feature"]);
    scratch.commit("merged");
    scratch.commit("later");
    scratch.git(&["switch", "feature"]);
    scratch.commit("before");
    scratch.git(&["merge", "--message=merge", "main^"]);
    scratch.commit("commit after");

    let line = Repository::around(&scratch.path("")).unwrap().line("main", "feature").unwrap();
    let subjects: Vec<_> = line.iter().map(|commit| &commit.subject).collect();
    assert_eq!(subjects, ["merged", "merge", "commit after"]);
}

#[test]
fn mistakes_are_named() {
    let scratch = crate_taking("100");
    let cases: [(&[&str], &str); 8] = [
        (&["nowhere"], "is not a commit"),
        (&["--history", "main"], "expected a range"),
        (&["--history", "main...HEAD"], "expected a range"),
        (&["--history", "main..HEAD"], "holds no commit"),
        (&["--bisect", "HEAD"], "nothing has changed"),
        (&["main", "--bisect", "HEAD"], "cannot be used with"),
        (&["main", "--", "--manifest-path", "Cargo.toml"], "use --crate"),
        (&["main", "--", "--config=build.rustflags=['-O']"], ".cargo/config.toml"),
    ];
    for (arguments, cause) in cases {
        scratch.gate(arguments).check(2, &[cause]);
    }
}
