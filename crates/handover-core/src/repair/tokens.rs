//! The tokens and keys with which the families of open models write their calls.
//!
//! Where one token begins with another of its list, the longer one comes first.

/// Tokens that announce calls. No ordinary answer holds one.
pub(super) const OPENERS: &[&str] = &[
    // Hermes, Qwen, GLM and Granite 4, and their look-alikes.
    "<tool_call>",
    "<tool_calls>",
    "<TOOLCALL>",
    "<function_call>",
    "<function_calls>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<tools>",
    // Llama.
    "<|python_tag|>",
    "<|python_start|>",
    // Mistral.
    "[TOOL_CALLS]",
    // DeepSeek.
    "<｜tool▁calls▁begin｜>",
    "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",
    "<｜DSML｜function_calls>",
    "<｜DSML｜tool_calls>",
    // DeepSeek, Kimi and LFM.
    "<|tool_call_start|>",
    "<|tool_calls_section_begin|>",
    "<|tool_call_begin|>",
    // Harmony, which is the format of gpt-oss.
    "<|start|>assistant",
    "<|channel|>commentary",
    "<|channel|>analysis",
    // Granite 3 and Phi.
    "<|tool_call|>",
    // Gemma.
    "<|tool_call>",
    "<start_function_call>",
    "```tool_code",
    "```tool_call",
    // Command.
    "<|START_ACTION|>",
];

/// Tokens that end a call, a list of calls or a turn.
pub(super) const CLOSERS: &[&str] = &[
    "</tool_call>",
    "</tool_calls>",
    "</TOOLCALL>",
    "</function_call>",
    "</function_calls>",
    "</minimax:tool_call>",
    "</seed:tool_call>",
    "</tools>",
    "</function>",
    "</invoke>",
    "<|python_end|>",
    "<|eom_id|>",
    "<|eot_id|>",
    "<|im_end|>",
    "</s>",
    "<｜tool▁calls▁end｜>",
    "</｜DSML｜invoke>",
    "</｜DSML｜function_calls>",
    "</｜DSML｜tool_calls>",
    "<｜end▁of▁sentence｜>",
    "<|tool_calls_section_end|>",
    "<|tool_call_end|>",
    "<|call|>",
    "<|end|>",
    "<|/tool_call|>",
    "<tool_call|>",
    "<end_function_call>",
    "<|END_ACTION|>",
    "```",
];

/// The start of Harmony's reasoning, which may come before a call, and its end.
pub(super) const REASONING: (&str, &str) = ("<|channel|>analysis<|message|>", "<|end|>");

/// The openings of Markdown's code blocks in which calls are written.
pub(super) const FENCES: &[&str] = &["```json", "```JSON", "```python", "```xml", "```"];

/// What may come before a call, and in an answer too. Phi writes `functools`, and Gemma `print(`.
pub(super) const LEAD_INS: &[&str] = &["[", "functools", "print("];

/// What may be left after a call, or stand between two.
pub(super) const PUNCTUATION: &[&str] = &[",", ";", "]", "}", ")"];

/// What may come before a tool's name.
pub(super) const NAME_PREFIXES: &[&str] = &[
    "assistantcommentary to=",
    "commentary to=",
    "to=",
    "call:",
    "functions.",
    "function.",
    "tools.",
    "default_api.",
    "default_api:",
];

/// What may come between a tool's name and its arguments.
pub(super) const SEPARATORS: &[&str] = &[
    "[ARGS]",
    "<｜tool▁sep｜>",
    "<|tool_call_argument_begin|>",
    "<|channel|>commentary",
    "<|channel|>analysis",
    "<|constrain|>",
    "<|message|>",
    "```json",
    "json",
    ".call",
];

/// The start of an XML tag that names a tool, up to that name.
pub(super) const FUNCTION_TAGS: &[&str] = &[
    "<function=",
    "<function name=",
    "<invoke name=",
    "<｜DSML｜invoke name=",
];

/// The start of an XML tag that names a parameter, and the tag that ends its value.
pub(super) const PARAMETER_TAGS: [(&str, &str); 3] = [
    ("<parameter=", "</parameter>"),
    ("<parameter name=", "</parameter>"),
    ("<｜DSML｜parameter name=", "</｜DSML｜parameter>"),
];

/// The keys under which a JSON object names its tool.
pub(super) const NAME_KEYS: &[&str] = &[
    "name",
    "tool",
    "tool_name",
    "function",
    "function_name",
    "action",
];

/// The keys under which a JSON object has its arguments.
pub(super) const ARGUMENT_KEYS: &[&str] = &[
    "arguments",
    "parameters",
    "args",
    "params",
    "input",
    "tool_input",
    "action_input",
];

/// The keys under which a JSON object holds a call, or a list of calls.
pub(super) const CALL_KEYS: &[&str] = &["function", "function_call", "tool_call", "tool_calls"];

/// The keys that a call may have besides, and that say nothing of what it asks.
pub(super) const IDLE_KEYS: &[&str] = &["type", "id", "call_id", "tool_call_id", "index"];
