// All the fixed text of the chat. The element's `words` replace any of it.

export const DEFAULT_WORDS = {
  conversation: "Conversation",
  greeting: "How can we help?",
  earlier: "Show earlier messages",
  you: "You",
  assistant: "Assistant",
  person: "Support team",
  typing: "An answer is being written",
  message: "Write a message",
  send: "Send",
  sending: "Sending…",
  attach: "Attach files",
  remove: "Remove",
  confirm: "Yes",
  decline: "No",
  confirmed: "Confirmed",
  declined: "Declined",
  connecting: "Connecting…",
  offline: "No connection. Your messages will be sent when it is back.",
  expired: "Your session has expired.",
  unavailable: "The chat is not available.",
  notSent: "That could not be sent.",
  tooLarge: "That is too large to send.",
};

/** @typedef {typeof DEFAULT_WORDS} Words */
