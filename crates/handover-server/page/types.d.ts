// What the server sends. /openapi.json has the whole of each.

interface Usage {
  input: number;
  output: number;
}

interface Problem {
  code: string;
  message: string;
  hint: string;
}

interface Pending {
  id: string;
  tool: string;
  arguments: unknown;
  reason: string;
}

type RunEvent = { run: string; agent: string; at: number; seq?: number; child?: { id: string; call: string; parent: string; within?: string } } & (
  | { type: "run.start"; message: string; attachments: string[] }
  | { type: "run.resume" | "model.request" | "context.trimmed" }
  | { type: "text.delta"; text: string }
  | { type: "model.response"; model: string; text: string; usage: Usage }
  | { type: "tool.start"; id: string; tool: string; arguments: unknown }
  | { type: "tool.end"; id: string; tool: string; output: unknown; error: boolean }
  | { type: "handoff.start"; from: string; to: string; by: string; reason: string; messages: number }
  | { type: "handoff.refused"; from: string; to: string; code: string }
  | { type: "delegate.start"; task: string }
  | { type: "delegate.finish"; status: string }
  | ({ type: "approval.required" } & Pending)
  | { type: "approval.decided"; id: string; approve: boolean; by: string | null; reason: string | null }
  | { type: "guardrail.blocked"; guardrail: string; stage: string; reason: string }
  | { type: "human.reply"; text: string; by: string | null }
  | { type: "thread.reassigned"; from: string; to: string }
  | { type: "run.finish"; status: string; path: string[]; usage: Usage; elapsed_ms: number; error?: Problem }
);

interface Thread {
  status: string | null;
  agent: string | null;
  pending: Pending[];
  context: object;
  messages: { role: string; text: string; imported: boolean }[];
  events: RunEvent[];
}

interface ThreadInfo {
  id: string;
  status: string | null;
  agent: string | null;
  records: number;
  updated: number;
}

interface Page {
  threads: ThreadInfo[];
  next: string | null;
}

interface AgentInfo {
  id: string;
  description: string | null;
  model: string | null;
  human: boolean;
  handoffs: { to: string; marks: string[] }[];
  delegates: { to: string; marks: string[] }[];
}

interface Prompt {
  agent: string;
  instructions: string | null;
  tools: string[];
  messages: {
    exposure: "sent" | "hidden" | "rewritten";
    role: string;
    text: string;
    tool_calls: { name: string; arguments: unknown }[];
    attachments: string[];
  }[];
}

interface JSON {
  rawJSON?(text: string): unknown;
}
