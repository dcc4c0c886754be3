//! Finds the mistakes in a template that Jinja itself reports only when a run gets to them.
//!
//! It reads the compiled instructions, so it also covers the branches that are rarely taken.

use std::collections::HashSet;

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};
use minijinja::{Environment, Template, Value};

use crate::{Code, Error};

/// The functions that Jinja defines within a recursive loop and within a macro.
const SCOPED_FUNCTIONS: [&str; 2] = ["loop", "caller"];

/// The methods of `loop`. No other value has any, since the context is plain JSON.
const LOOP_METHODS: [&str; 2] = ["cycle", "changed"];

/// Returns an error for the first thing in `template` that fails whatever the context is.
pub(super) fn check(template: &Template<'_, '_>) -> Result<(), Error> {
    let compiled = machinery::get_compiled_template(template);
    let mut parts = vec![&compiled.instructions];
    parts.extend(compiled.blocks.values());

    let mut checker = Checker::new("template", &parts);
    checker.blocks.extend(compiled.blocks.keys());
    for part in parts {
        checker.check(part)?;
    }
    Ok(())
}

/// Does what [`check`] does for a condition whose syntax is valid.
pub(super) fn check_condition(text: &str) -> Result<(), Error> {
    let Ok(expression) = machinery::parse_expr(text) else {
        return Ok(());
    };
    let mut generator = CodeGenerator::new("condition", text);
    generator.compile_expr(&expression);
    let (instructions, _blocks) = generator.finish();

    Checker::new("condition", &[&instructions]).check(&instructions)
}

/// One thing that cannot work, and its remedy.
struct Mistake {
    cause: String,
    hint: String,
}

impl Mistake {
    fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            hint: hint.into(),
        }
    }
}

/// A `Checker` knows the names that one template can use.
struct Checker<'a> {
    /// What errors call the text, such as "condition".
    what: &'static str,
    environment: Environment<'static>,
    /// The names that the template gives a value, which may be a macro.
    assigned: HashSet<&'a str>,
    blocks: HashSet<&'a str>,
}

impl<'a> Checker<'a> {
    fn new(what: &'static str, parts: &[&Instructions<'a>]) -> Self {
        let mut assigned = HashSet::new();
        for part in parts {
            for instruction in list(part) {
                if let Instruction::StoreLocal(name) | Instruction::SetAttr(name) = instruction {
                    assigned.insert(*name);
                }
            }
        }
        Self {
            what,
            environment: Environment::new(),
            assigned,
            blocks: HashSet::new(),
        }
    }

    fn check(&self, part: &Instructions<'a>) -> Result<(), Error> {
        let instructions = list(part);
        for (number, index) in (0..).zip(0..instructions.len()) {
            let Err(mistake) = self.check_one(instructions[index], &instructions[..index]) else {
                continue;
            };
            let Mistake { cause, hint } = mistake;
            let what = self.what;
            let line = part.get_line(number).unwrap_or(1);
            let message = format!("the {what} is not valid: {cause} (in its line {line})");
            return Err(Error::new(Code::InvalidTeam, message, hint));
        }
        Ok(())
    }

    fn check_one(
        &self,
        instruction: &Instruction<'a>,
        before: &[&Instruction<'a>],
    ) -> Result<(), Mistake> {
        match instruction {
            Instruction::Include(_) | Instruction::LoadBlocks | Instruction::FastSuper => {
                Err(Mistake::new(
                    "`include`, `import` and `extends` cannot work, since it reads no other file",
                    "put all of the text in one place, such as the file that `instructions_file` \
                     names",
                ))
            }
            Instruction::ApplyFilter(name, count, _) => {
                self.check_filter(name)?;
                self.check_names_in_arguments(name, arguments(before, *count))
            }
            Instruction::PerformTest(name, ..) => self.check_test(name),
            Instruction::CallFunction(name, _) => self.check_function(name),
            Instruction::CallMethod(name, _) => self.check_method(name),
            Instruction::CallBlock(name) if !self.blocks.contains(name) => {
                let cause = format!("there is no block `{name}`");
                Err(Mistake::new(cause, "define it, or mend the name"))
            }
            _ => Ok(()),
        }
    }

    fn check_filter(&self, name: &str) -> Result<(), Mistake> {
        if self.is_builtin("filter", name) {
            return Ok(());
        }
        let hint = "use one of MiniJinja's, such as `default`, `join`, `lower` or `tojson`";
        Err(Mistake::new(format!("there is no filter `{name}`"), hint))
    }

    fn check_test(&self, name: &str) -> Result<(), Mistake> {
        if self.is_builtin("test", name) {
            return Ok(());
        }
        let hint = "use one of MiniJinja's, such as `defined`, `none` or `startingwith`, or `==`";
        Err(Mistake::new(format!("there is no test `{name}`"), hint))
    }

    /// Checks the filter or the test that a filter such as `map` is given by name.
    fn check_names_in_arguments(
        &self,
        filter: &str,
        arguments: &[&Instruction<'a>],
    ) -> Result<(), Mistake> {
        match (filter, arguments) {
            ("map", [Instruction::LoadConst(name), ..]) if name.as_str().is_some() => {
                self.check_filter(&name.to_string())
            }
            ("select" | "reject", [Instruction::LoadConst(name), ..])
            | ("selectattr" | "rejectattr", [_, Instruction::LoadConst(name), ..]) => {
                self.check_test(&name.to_string())
            }
            _ => Ok(()),
        }
    }

    fn check_function(&self, name: &str) -> Result<(), Mistake> {
        let is_global = self.environment.globals().any(|(global, _)| global == name);
        if is_global || self.assigned.contains(name) || SCOPED_FUNCTIONS.contains(&name) {
            return Ok(());
        }
        let cause = format!("there is no function `{name}`");
        Err(Mistake::new(cause, self.hint_for_call(name)))
    }

    fn check_method(&self, name: &str) -> Result<(), Mistake> {
        if self.assigned.contains(name) || LOOP_METHODS.contains(&name) {
            return Ok(());
        }
        let cause = format!("no value has a method `{name}`");
        Err(Mistake::new(cause, self.hint_for_call(name)))
    }

    fn hint_for_call(&self, name: &str) -> String {
        if self.is_builtin("filter", name) {
            return format!("write it as a filter: value | {name}");
        }
        "use a filter or a test, or pass the value in the context".to_owned()
    }

    /// Asks Jinja's own test `filter` or `test` whether there is one with this name.
    fn is_builtin(&self, kind: &str, name: &str) -> bool {
        let mut state = self.environment.empty_state();
        let answer = state.perform_test(kind, &[Value::from(name)]);
        answer.is_ok_and(|exists| exists)
    }
}

fn list<'i, 'a>(part: &'i Instructions<'a>) -> Vec<&'i Instruction<'a>> {
    (0..).map_while(|index| part.get(index)).collect()
}

/// Returns a filter's arguments after its input, if each is a constant or a name, or else none.
fn arguments<'i, 'a>(
    before: &'i [&'i Instruction<'a>],
    count_with_input: Option<u16>,
) -> &'i [&'i Instruction<'a>] {
    let count = usize::from(count_with_input.unwrap_or(0).saturating_sub(1));
    let (earlier, arguments) = before.split_at(before.len().saturating_sub(count));

    let is_plain = |instruction: &&Instruction<'_>| {
        matches!(
            instruction,
            Instruction::LoadConst(_) | Instruction::Lookup(_)
        )
    };
    // After a jump, the first of them may be only the last branch of a longer argument.
    let follows_a_jump = matches!(
        earlier.last(),
        Some(
            Instruction::Jump(_)
                | Instruction::JumpIfFalseOrPop(_)
                | Instruction::JumpIfTrueOrPop(_)
        )
    );
    if follows_a_jump || !arguments.iter().all(is_plain) {
        return &[];
    }
    arguments
}
