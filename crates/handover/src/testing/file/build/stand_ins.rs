//! The `[tools.NAME]` tables.

use super::{Builder, to_json};
use crate::team_file::values::{Spanned, StringOr};
use crate::testing::file::format;
use crate::testing::file::names::Named;
use crate::testing::play::{Answer, CallPattern, StandIn, read_result};
use crate::tool::{ToolOutput, Transfer};

impl Builder {
    pub(super) fn stand_ins(
        &mut self,
        tool: &Spanned<String>,
        tables: &[format::StandIn],
    ) -> Vec<StandIn> {
        let has_only_results = tables.iter().all(|table| table.result.is_some());
        let named = Named::StandIn { has_only_results };
        let name = self.mention(named, tool.as_str(), tool.span());

        let mut stand_ins = Vec::new();
        for table in tables {
            if let Some(answer) = self.answer(tool, table) {
                let pattern = CallPattern {
                    tool: name.clone(),
                    arguments: table.arguments.as_ref().map(to_json),
                };
                stand_ins.push(StandIn { pattern, answer });
            }
        }
        stand_ins
    }

    fn answer(&mut self, tool: &Spanned<String>, table: &format::StandIn) -> Option<Answer> {
        let mut answers = Vec::new();
        if let Some(result) = &table.result {
            let output = ToolOutput::from(read_result(result.0.clone().into()));
            answers.push(Answer::Output(Box::new(self.with_extras(output, table))));
        }
        answers.extend(table.error.clone().map(Answer::Error));
        answers.extend(table.unknown.clone().map(Answer::Unknown));
        if table.real {
            answers.push(Answer::Real);
        }

        let has_extras = table.sets.is_some() || table.transfer.is_some() || table.attach.is_some();
        if has_extras && table.result.is_none() {
            let message = format!("a stand-in for `{tool}` has no `result`");
            let hint = "add one, since `sets`, `transfer` and `attach` go with a result";
            self.diagnostics.reject(tool.span(), message, hint);
        } else if answers.len() != 1 {
            let message = format!("a stand-in for `{tool}` must have one answer");
            let hint = "give exactly one of `result`, `error`, `unknown` and `real = true`";
            self.diagnostics.reject(tool.span(), message, hint);
        }
        answers.pop()
    }

    fn with_extras(&mut self, mut output: ToolOutput, table: &format::StandIn) -> ToolOutput {
        output.attachments = self.attachments(table.attach.as_ref());
        if let Some(keys) = &table.sets {
            output.sets.clone_from(&keys.0);
        }
        if let Some(written) = &table.transfer {
            let (to, reason) = match written.get_ref() {
                StringOr::String(to) => (to, ""),
                StringOr::Table(transfer) => (&transfer.to, transfer.reason.as_str()),
            };
            let receiver = self.mention(Named::Agent, to, written.span());
            output = output.and(Transfer::to(&receiver).reason(reason));
        }
        output
    }
}
