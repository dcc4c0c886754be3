// The fields that the scripts use of what the server sends. /openapi.json describes all of them.

interface Usage {
  input: number;
  output: number;
}

interface ErrorBody {
  code: string;
  message: string;
  hint: string;
  retryable?: boolean;
}

interface Me {
  role: "operator" | "application" | "customer";
  user: string | null;
}

/** A file that is sent with a message. Its `data` is in Base64. */
interface Attachment {
  name: string;
  media_type: string;
  data: string;
}

/** The body of any command. */
interface CommandBody {
  text?: string;
  attachments?: Attachment[];
  calls?: string[];
  incidents?: string[];
  [other: string]: unknown;
}

type Decider = "operator" | "user";

interface Pending {
  id: string;
  tool: string;
  arguments: unknown;
  reason: string;
  for: Decider;
  question?: string;
}

/** Something that went wrong on a thread, and that needs a person. */
type Incident = { id: string; agent: string; at: number } & (
  | { kind: "unknown_outcome"; tool: string; arguments: unknown; key: string }
  | { kind: "failed"; error: ErrorBody }
  | { kind: "turn_limit" }
);

/** A user's message that is stored, and whose run has not begun. */
interface QueuedMessage {
  run: string;
  text: string;
  attachments: string[];
}

/** The thread on which a delegate works. */
interface ChildThread {
  id: string;
  /** The id of the call that gave the delegate its task. */
  call: string;
  /** The agent that made that call. */
  parent: string;
  /** The id of that agent's own child thread, if it is a delegate too. */
  within?: string;
}

/** The fields that every event has. */
interface EventBase {
  run: string;
  agent: string;
  at: number;
  /** The event's position in the thread's log. An event that is not stored has none. */
  seq?: number;
  child?: ChildThread;
  /** Whether it is the start or the end of a call that customers may see. */
  show?: boolean;
}

type EventKind =
  | { type: "run.start"; message: string; attachments: string[] }
  | { type: "message.joined"; id: string; message: string; attachments: string[] }
  | { type: "run.resume" | "context.trimmed" | "message.queued" }
  | { type: "model.request"; model: string }
  | { type: "router.audit"; to: string }
  | { type: "model.fallback"; from: string; to: string; status?: number }
  | { type: "guardrail.usage"; guardrail: string; model: string; usage: Usage }
  | { type: "store.waiting"; error: ErrorBody }
  | { type: "text.delta"; text: string }
  | { type: "model.response"; model: string; text: string; finish: string; usage: Usage }
  | { type: "tool.start"; id: string; tool: string; arguments: unknown }
  | { type: "tool.end"; id: string; tool: string; output: unknown; error: boolean }
  | {
      type: "handoff.start";
      from: string;
      to: string;
      by: string;
      reason: string;
      messages: number;
    }
  | { type: "handoff.refused"; from: string; to: string; code: string }
  | { type: "delegate.start"; task: string }
  | { type: "delegate.finish"; status: string }
  | ({ type: "approval.required" } & Pending)
  | {
      type: "approval.decided";
      id: string;
      approve: boolean;
      by: string | null;
      reason: string | null;
      arguments?: unknown;
    }
  | { type: "guardrail.blocked"; guardrail: string; stage: string; reason: string }
  | { type: "human.reply"; text: string; by: string | null }
  | { type: "thread.held"; by: string | null }
  | { type: "thread.reassigned"; from: string; to: string }
  | { type: "thread.rewound"; from_run: string }
  | { type: "incident.settled"; id: string; by: string | null; note: string | null }
  | {
      type: "run.finish";
      status: string;
      path: string[];
      usage: Usage;
      elapsed_ms: number;
      cost?: number;
      phrase?: string;
      error?: ErrorBody;
    };

type RunEvent = EventBase & EventKind;

/** An event of the given type. */
type EventOf<Type> = Extract<RunEvent, { type: Type }>;

interface Thread {
  version: string;
  user: string | null;
  holder: string | null;
  waiting_since: number | null;
  outcome: { error?: ErrorBody } | null;
  status: string | null;
  agent: string | null;
  pending: Pending[];
  incidents: Incident[];
  queued: QueuedMessage[];
  context: object;
  messages: { role: string; text: string; imported: boolean }[];
  events: RunEvent[];
}

interface ThreadInfo {
  id: string;
  status: string | null;
  agent: string | null;
  incidents: number;
  user: string | null;
  holder: string | null;
  waits_for: Decider | null;
  waiting_since: number | null;
  preview: { message: string | null; pending: string | null; incident: string | null };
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
  handoffs: Link[];
  delegates: Link[];
}

interface Link {
  to: string;
  marks: string[];
}

interface RouterInfo {
  agent: string;
  routes: boolean;
  learned: number;
  audits: number;
  agreed: number;
  precision: number;
}

/** An agent's box in the picture of the team. */
interface GraphNode {
  id: string;
  depth: number;
  left: number;
  top: number;
  width: number;
  height: number;
}

/** The team, of which the root comes first, together with its picture. */
interface Team {
  version: string;
  agents: AgentInfo[];
  routers?: RouterInfo[];
  nodes: GraphNode[];
}

/** What some runs did, or one agent's part in them. */
interface Figures {
  runs: number;
  failed: number;
  turn_limit: number;
  blocked: number;
  with_human: number;
  bounced: number;
  model_calls: number;
  usage: Usage;
  cost: number | null;
  first_word: { median_ms: number; p95_ms: number } | null;
  tool_calls: number;
  tool_errors: number;
  approvals: { asked: number; approved: number; denied: number };
  model_calls_saved: number;
}

/** Figures as a whole, and by agent. */
interface GroupFigures extends Figures {
  agents: Record<string, Figures>;
}

interface VersionFigures extends GroupFigures {
  version: string | null;
  first_run: number;
  last_run: number;
  models: string[];
}

/** How often conversations went from one agent to another. Only tasks for delegates can fail. */
interface Flow {
  from: string;
  to: string;
  count: number;
  failed?: number;
}

interface ConversationList {
  count: number;
  latest: { thread: string; at: number; path: string[] }[];
}

interface TeamReport {
  threads: number;
  runs: Record<string, number>;
  totals: Figures;
  agents: Record<string, Figures>;
  days: (GroupFigures & { day: string })[];
  versions: VersionFigures[];
  handoffs: Flow[];
  delegations: Flow[];
  conversations: Record<"bounced" | "refused" | "with_human", ConversationList>;
  unreadable: number;
  partial: boolean;
}

type MarkdownNode =
  | string
  | {
      tag: keyof HTMLElementTagNameMap;
      href?: string;
      start?: number;
      align?: string;
      children: MarkdownNode[];
    };

interface Prompt {
  agent: string;
  instructions: string | null;
  instructions_changed: boolean | null;
  tools: string[];
  messages: PromptMessage[];
}

interface PromptMessage {
  exposure: "sent" | "hidden" | "rewritten";
  role: string;
  text: string;
  tool_calls: { name: string; arguments: unknown }[];
  attachments: string[];
}

/** Only some browsers have `JSON.rawJSON`, and TypeScript does not declare it. */
interface JSON {
  rawJSON?(text: string): unknown;
}
