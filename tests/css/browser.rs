//! Drives Chromium over its debugging pipe. Pages run with script disabled.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// How long a page may show no progress.
const PATIENCE: Duration = Duration::from_secs(300);
const FLAGS: &str = "--headless --remote-debugging-pipe --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --disable-extensions --no-proxy-server";

/// How a visitor's browser is set up.
#[derive(Clone, Copy)]
pub struct Screen {
    zoom: f64,
    flags: &'static str,
}

pub const USUAL: Screen = Screen { zoom: 1.0, flags: "" };
pub const ZOOMS: [Screen; 2] = [
    Screen { zoom: 0.67, flags: "--window-size=300,200" },
    Screen { zoom: 1.75, flags: "--force-device-scale-factor=3.3 --hide-scrollbars" },
];

pub struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: usize,
    _profile: tempfile::TempDir,
}

impl Browser {
    /// Opens a page in the `chromium` on the path, or in `$CHROMIUM`.
    pub fn open(page: &Path, Screen { zoom, flags }: Screen) -> Self {
        let profile = tempfile::tempdir().unwrap();
        let preferences = json!({"partition": {"default_zoom_level": {"x": zoom.log(1.2)}}});
        std::fs::create_dir(profile.path().join("Default")).unwrap();
        std::fs::write(profile.path().join("Default/Preferences"), preferences.to_string())
            .unwrap();
        // The pipe is descriptors 3 and 4. Chromium's sandbox refuses to run as root.
        let script = r#"[ "$(id -u)" = 0 ] && set -- "$@" --no-sandbox
            exec "${CHROMIUM:-chromium}" "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut command = Command::new("sh");
        command
            .args(["-c", script, "sh"])
            .args(FLAGS.split_whitespace())
            .args(flags.split_whitespace());
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND");
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None, calls: 0, _profile: profile };

        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": target["targetId"], "flatten": true});
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
        browser.call("Performance.enable", json!({}));
        browser.call("Page.navigate", json!({"url": format!("file://{}", page.display())}));
        browser
            .wait_until("document.readyState == 'complete' && !!document.querySelector('#status')");
        assert_eq!(browser.ask::<f64>("devicePixelRatio") == 1.0, zoom == 1.0);
        browser
    }

    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_mut().unwrap(), "{message}\0")
            .expect("Chromium should be installed");
        loop {
            let mut reply = Vec::new();
            self.replies.read_until(0, &mut reply).unwrap();
            assert_eq!(reply.pop(), Some(0), "Chromium is not installed, or it stopped");
            let mut reply: Value = serde_json::from_slice(&reply).unwrap();
            assert_ne!(reply["method"], "Inspector.targetCrashed");
            if reply["id"] == self.calls {
                assert!(reply["error"].is_null(), "{method}: {reply}");
                return reply["result"].take();
            }
        }
    }

    /// Asks the debugger, which works even though the page itself can run nothing.
    pub fn ask<T: DeserializeOwned>(&mut self, expression: &str) -> T {
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        serde_json::from_value(answer["result"]["value"].take()).unwrap()
    }

    /// Sets a property of a control, as a visitor would.
    pub fn set(&mut self, id: &str, property: &str, value: impl Into<Value>) {
        self.ask::<Value>(&format!(
            "document.getElementById('{id}').{property} = {}",
            value.into()
        ));
    }

    /// A numeric custom property of the first element that fits a selector.
    pub fn number(&mut self, selector: &str, property: &str) -> f32 {
        self.ask(&format!("+getComputedStyle(document.querySelector('{selector}')).getPropertyValue('--{property}')"))
    }

    pub fn shows(&mut self, id: &str) -> bool {
        self.ask(&showing(id))
    }

    /// Stops any run, and waits until the page is ready for another.
    pub fn reset(&mut self) {
        self.set("run", "checked", false);
        self.wait_until(&showing("idle"));
    }

    /// Runs to the end, and returns the id of the message that the page then shows.
    pub fn run(&mut self) -> &'static str {
        const ENDS: [&str; 4] = ["done", "out-of-range", "long-prompt", "lost"];
        self.set("run", "checked", true);
        self.wait_until(&ENDS.map(showing).join(" || "));
        ENDS.into_iter().find(|id| self.shows(id)).unwrap()
    }

    /// The numbers that the page keeps for its first rows.
    pub fn outputs(&mut self, rows: usize) -> Vec<f32> {
        (0..rows).map(|row| self.number(".out", &format!("out-{row}"))).collect()
    }

    /// The text that is laid out, generated content included.
    pub fn rendered(&mut self) -> String {
        let snapshot = self.call("DOMSnapshot.captureSnapshot", json!({"computedStyles": []}));
        let texts = snapshot["documents"][0]["layout"]["text"].as_array().unwrap().iter();
        texts.filter_map(|at| snapshot["strings"][at.as_u64()? as usize].as_str()).collect()
    }

    /// One of Chromium's running totals for the page.
    pub fn metric(&mut self, name: &str) -> f64 {
        let all = self.call("Performance.getMetrics", json!({}));
        let found = all["metrics"].as_array().unwrap().iter().find(|metric| metric["name"] == name);
        found.unwrap()["value"].as_f64().unwrap()
    }

    /// The most memory that the renderer has had, as Linux reports it.
    pub fn peak_memory(&mut self) -> String {
        let session = self.session.take();
        let processes = self.call("SystemInfo.getProcessInfo", json!({}));
        self.session = session;
        let kilobytes = |process: &Value| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", process["id"])).ok()?;
            status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse::<f64>().ok()
        };
        let peaks = processes["processInfo"].as_array().unwrap().iter().filter_map(kilobytes);
        peaks
            .reduce(f64::max)
            .map_or("peak unknown".into(), |peak| format!("peak {:.1} GB", peak * 1.024e-6))
    }

    pub fn wait_until(&mut self, condition: &str) {
        let place = "((s) => s && ['ready', 'row', 'step'].map(name => \
            getComputedStyle(s).getPropertyValue('--' + name)))(document.querySelector('#state'))";
        let (mut last, mut since) = (Value::Null, Instant::now());
        while !self.ask::<bool>(condition) {
            let now = self.ask(place);
            if now != last {
                (last, since) = (now, Instant::now());
            }
            assert!(since.elapsed() < PATIENCE, "stuck at [ready, row, step] = {last}");
            std::thread::sleep(Duration::from_millis(250));
        }
    }
}

fn showing(id: &str) -> String {
    format!("document.getElementById('{id}').checkVisibility()")
}

impl Drop for Browser {
    fn drop(&mut self) {
        // Chromium quits when its pipe closes.
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
