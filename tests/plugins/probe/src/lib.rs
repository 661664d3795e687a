//! A test plugin whose behaviour on every hook is scripted by its settings.

use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use toolgate_sdk::{
    After, Answer, Before, Call, Capability, Document, Finding, HookOrder, Message, Outcome,
    Plugin, Register, Reply, Review, ServerMessage, Value,
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Probe {
    /// A fault to inject during `configure`.
    configure: Option<Fault>,
    register: Vec<Step>,
    review: Vec<Step>,
    before: Vec<Step>,
    after: Vec<Step>,
    server_message: Vec<Step>,
    needs_unedited_input: bool,
}

/// Actions to run when the text of the evaluated document contains `when`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Step {
    when: String,
    tag: Option<String>,
    warn: Option<String>,
    deny: Option<String>,
    /// In a review, denies the whole catalog.
    reject: Option<String>,
    set: Option<(String, Value)>,
    /// Appends to the string at a pointer, which shows the order in which edits were applied.
    append: Option<(String, String)>,
    remove: Option<String>,
    /// Denies, with the value of this field as the finding's message.
    reveal: Option<EchoField>,
    fault: Option<Fault>,
    flood: Option<OversizedOutput>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum EchoField {
    Tags,
    Claims,
    /// The number of documents that this instance has evaluated.
    Count,
    /// The system time, which differs on each invocation.
    Clock,
    /// The environment variables, arguments, files and sockets that the plugin can access.
    #[serde(rename = "surroundings")]
    Environment,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Fault {
    Trap,
    Spin,
    Sleep,
    #[serde(rename = "hoard")]
    ExhaustMemory,
    Recurse,
    #[serde(rename = "chatter")]
    FloodStderr,
}

/// The part of an answer that exceeds the host's limits.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum OversizedOutput {
    Tags,
    Findings,
    Message,
}

static EVALUATION_COUNT: AtomicU32 = AtomicU32::new(0);

impl Fault {
    fn inject_fault(self) {
        match self {
            Self::Trap => std::process::abort(),
            Self::Spin => loop {
                black_box(());
            },
            Self::Sleep => std::thread::sleep(Duration::from_secs(3600)),
            Self::ExhaustMemory => loop {
                black_box(vec![1_u8; 1 << 20].leak());
            },
            Self::Recurse => {
                black_box(self).inject_fault();
                black_box(());
            }
            Self::FloodStderr => loop {
                eprintln!("{}", "chatter ".repeat(500));
            },
        }
    }
}

impl EchoField {
    fn read_value(self, tags: &[String], claims: Option<&Document>) -> String {
        match self {
            Self::Tags => tags.join(","),
            Self::Claims => claims.map_or("none", Document::text).into(),
            Self::Count => EVALUATION_COUNT.load(Ordering::Relaxed).to_string(),
            Self::Clock => format!("{:?}", std::time::SystemTime::now()),
            Self::Environment => format!(
                "variables={} arguments={} files={} sockets={}",
                std::env::vars().count(),
                std::env::args().count(),
                std::fs::read_dir("/").is_ok(),
                std::net::TcpListener::bind("127.0.0.1:0").is_ok(),
            ),
        }
    }
}

fn select_steps<'a>(steps: &'a [Step], document: &'a Document) -> impl Iterator<Item = &'a Step> {
    steps.iter().filter(|step| document.text().contains(&step.when))
}

fn run_steps(
    steps: &[Step],
    document: &Document,
    tags: &[String],
    claims: Option<&Document>,
) -> Answer {
    EVALUATION_COUNT.fetch_add(1, Ordering::Relaxed);
    let mut answer = Answer::pass();
    for step in select_steps(steps, document) {
        if let Some(fault) = step.fault {
            fault.inject_fault();
        }
        match step.flood {
            Some(OversizedOutput::Tags) => {
                answer.tags.extend((0..10_000).map(|index| format!("tag-{index}")))
            }
            Some(OversizedOutput::Findings) => {
                answer.findings.extend((0..200_000).map(|_| Finding::warning("many", "again")))
            }
            Some(OversizedOutput::Message) => {
                answer.findings.push(Finding::warning("long", "x".repeat(6 << 20)))
            }
            None => {}
        }
        answer.tags.extend(step.tag.clone());
        if let Some(rule) = &step.warn {
            answer = answer.finding(Finding::warning(rule, "warned"));
        }
        if let Some(rule) = &step.deny {
            answer = answer.finding(Finding::error(rule, "denied"));
        }
        if let Some(field) = step.reveal {
            answer = answer.finding(Finding::error("seen", field.read_value(tags, claims)));
        }
        if let Some((pointer, value)) = &step.set {
            answer = answer.set(pointer, value.clone());
        }
        if let Some((pointer, suffix)) = &step.append {
            let text = document.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
            answer = answer.set(pointer, format!("{text}{suffix}"));
        }
        if let Some(pointer) = &step.remove {
            answer = answer.remove(pointer);
        }
    }
    answer
}

impl Plugin for Probe {
    type Settings = Self;

    fn configure(settings: Self) -> Result<Self, String> {
        if let Some(fault) = settings.configure {
            fault.inject_fault();
        }
        Ok(settings)
    }
}

impl Register for Probe {
    fn register(&self, capability: &Capability) -> Answer {
        run_steps(&self.register, &capability.definition, &capability.tags, None)
    }
}

impl Review for Probe {
    fn review(&self, capabilities: &[Capability]) -> Outcome {
        let mut steps = capabilities
            .iter()
            .flat_map(|capability| select_steps(&self.review, &capability.definition));
        if let Some(rule) = steps.find_map(|step| step.reject.as_ref()) {
            return Outcome::Reject(Finding::error(rule, "rejected"));
        }
        let answers = capabilities.iter().map(|capability| {
            run_steps(&self.review, &capability.definition, &capability.tags, None)
        });
        Outcome::Entries(answers.enumerate().collect())
    }
}

impl Before for Probe {
    fn before(&self, call: &Call) -> Answer {
        run_steps(&self.before, &call.arguments, &call.capability.tags, call.claims.as_ref())
    }
}

impl After for Probe {
    fn after(&self, call: &Call, reply: &Reply) -> Answer {
        run_steps(&self.after, &reply.body, &call.capability.tags, call.claims.as_ref())
    }
}

impl ServerMessage for Probe {
    /// A message has no tags, so `reveal = "tags"` reports its server and method.
    fn on_message(&self, message: &Message) -> Answer {
        let origin = [message.server.clone(), message.method.clone()];
        run_steps(&self.server_message, &message.params, &origin, message.claims.as_ref())
    }
}

impl HookOrder for Probe {
    fn needs_unedited_input(&self) -> bool {
        self.needs_unedited_input
    }
}

toolgate_sdk::plugin!(Probe: Register, Review, Before, After, ServerMessage, HookOrder);
