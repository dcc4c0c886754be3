//! The route that parses Markdown for the web page and the chat element.
//!
//! It answers with trees and never with HTML. The browser builds elements from a tree, so no text
//! is ever read as markup there.

use std::panic::resume_unwind;

use axum::Json;
use handover::{Code, Error};
use linkify::{LinkFinder, LinkKind};
use pulldown_cmark::{Alignment, Event, HeadingLevel, LinkType, Options, Parser, Tag};
use pulldown_cmark::{TagEnd, TextMergeStream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::error::ApiError;
use crate::extract::JsonBody;

/// The most bytes of text in one request. `page/shared/markdown.js` stays below it.
const MAX_BYTES: usize = 256 << 10;

/// An element that is nested more deeply than this is left out, and its text is kept.
const MAX_DEPTH: usize = 24;

/// A tree may be this many times as large as its text. A few bytes can stand for a vast table, or
/// repeat a long address.
const MAX_GROWTH: usize = 8;

const LIVE_SCHEMES: [&str; 3] = ["http://", "https://", "mailto:"];

const EXTENSIONS: Options = Options::ENABLE_TABLES
    .union(Options::ENABLE_STRIKETHROUGH)
    .union(Options::ENABLE_TASKLISTS);

/// Texts in Markdown.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MarkdownTexts {
    texts: Vec<String>,
}

/// The contents of each text, in the same order.
#[derive(Serialize, JsonSchema)]
pub(crate) struct MarkdownTrees {
    trees: Vec<Vec<Node>>,
}

/// A piece of text, or an element.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
#[schemars(rename = "MarkdownNode")]
enum Node {
    Text(String),
    Element(Element),
}

#[derive(Default, Serialize, JsonSchema)]
#[schemars(rename = "MarkdownElement")]
struct Element {
    /// The name of an HTML element.
    tag: &'static str,
    /// Where a link leads. Its scheme is http, https or mailto.
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    /// The first number of a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    /// How a table's cell is aligned: `left`, `center` or `right`.
    #[serde(skip_serializing_if = "Option::is_none")]
    align: Option<&'static str>,
    children: Vec<Node>,
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self {
            tag,
            ..Self::default()
        }
    }

    fn link(href: String) -> Self {
        Self {
            href: Some(href),
            ..Self::new("a")
        }
    }

    fn with_text(mut self, text: &str) -> Self {
        self.children.push(Node::Text(text.to_owned()));
        self
    }
}

/// Parses texts.
pub(crate) async fn parse(
    JsonBody(MarkdownTexts { texts }): JsonBody<MarkdownTexts>,
) -> Result<Json<MarkdownTrees>, ApiError> {
    let bytes: usize = texts.iter().map(String::len).sum();
    if bytes > MAX_BYTES {
        let message = format!("the texts are longer than the limit of {MAX_BYTES} bytes");
        return Err(Error::new(Code::TooLarge, message, "send fewer at a time").into());
    }

    let parsing = spawn_blocking(move || parse_all(&texts, bytes * MAX_GROWTH));
    match parsing.await {
        Ok(trees) => Ok(Json(MarkdownTrees { trees })),
        Err(failure) => resume_unwind(failure.into_panic()),
    }
}

/// Parses texts until their trees fill the `room`. The texts that are left then stay as they are.
fn parse_all(texts: &[String], mut room: usize) -> Vec<Vec<Node>> {
    let mut trees = Vec::new();
    for text in texts {
        let tree = parse_one(text, &mut room);
        trees.push(tree.unwrap_or_else(|| vec![Node::Text(text.clone())]));
    }
    trees
}

fn parse_one(text: &str, room: &mut usize) -> Option<Vec<Node>> {
    if *room == 0 {
        return None;
    }

    let mut tree = TreeBuilder::default();
    for event in TextMergeStream::new(Parser::new_ext(text, EXTENSIONS)) {
        let size = match &event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                dest_url.len()
            }
            _ => 1,
        };
        *room = room.saturating_sub(size);
        if *room == 0 {
            return None;
        }
        tree.add(event);
    }
    Some(tree.roots)
}

/// Turns a parser's events into a tree.
#[derive(Default)]
struct TreeBuilder {
    roots: Vec<Node>,
    /// The elements that have begun and not ended, of which the innermost comes last.
    open: Vec<Element>,
    /// For each tag that has begun and not ended, whether it has an element in `open`.
    has_element: Vec<bool>,
    columns: Vec<Alignment>,
    is_in_table_head: bool,
}

impl TreeBuilder {
    fn add(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.begin(tag),
            Event::End(tag) => self.end(tag),
            Event::Text(text) => self.add_text(&text),
            Event::Code(code) => self.add_element(Element::new("code").with_text(&code)),
            // In a chat, people mean the line breaks that they write.
            Event::SoftBreak | Event::HardBreak => self.add_element(Element::new("br")),
            Event::Rule => self.add_element(Element::new("hr")),
            Event::TaskListMarker(true) => self.add_text("☑ "),
            Event::TaskListMarker(false) => self.add_text("☐ "),
            Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.add_node(Node::Text(text.into_string())),
        }
    }

    fn begin(&mut self, tag: Tag<'_>) {
        let element = self.element_for(tag);
        let element = element.filter(|_| self.open.len() < MAX_DEPTH);
        self.has_element.push(element.is_some());
        self.open.extend(element);
    }

    fn end(&mut self, tag: TagEnd) {
        if tag == TagEnd::TableHead {
            self.is_in_table_head = false;
        }
        if self.has_element.pop() == Some(true)
            && let Some(mut element) = self.open.pop()
        {
            // An image may have no description, and a link with no text could not be seen.
            if let Some(href) = &element.href
                && element.children.is_empty()
            {
                element.children.push(Node::Text(href.clone()));
            }
            self.add_element(element);
        }
    }

    /// Returns the element that a tag begins, or `None` if only its contents are shown.
    fn element_for(&mut self, tag: Tag<'_>) -> Option<Element> {
        let name = match tag {
            Tag::Paragraph | Tag::HtmlBlock => "p",
            // A message's headings rank below those of the page around it.
            Tag::Heading { level, .. } if level <= HeadingLevel::H2 => "h3",
            Tag::Heading { .. } => "h4",
            Tag::BlockQuote(_) => "blockquote",
            Tag::CodeBlock(_) => "pre",
            Tag::List(None) => "ul",
            Tag::List(start) => {
                let list = Element::new("ol");
                return Some(Element { start, ..list });
            }
            Tag::Item => "li",
            Tag::Emphasis => "em",
            Tag::Strong => "strong",
            Tag::Strikethrough => "del",
            Tag::Table(columns) => {
                self.columns = columns;
                "table"
            }
            Tag::TableHead => {
                self.is_in_table_head = true;
                "tr"
            }
            Tag::TableRow => "tr",
            Tag::TableCell => return Some(self.next_cell()),
            Tag::Link {
                link_type: LinkType::Email,
                dest_url,
                ..
            } => return self.link_to(format!("mailto:{dest_url}")),
            // An image becomes a link, since to load it would tell its host what its address holds.
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                return self.link_to(dest_url.into_string());
            }
            _ => return None,
        };
        Some(Element::new(name))
    }

    fn next_cell(&self) -> Element {
        let column = self.open.last().map_or(0, |row| row.children.len());
        let align = match self.columns.get(column) {
            Some(Alignment::Left) => Some("left"),
            Some(Alignment::Center) => Some("center"),
            Some(Alignment::Right) => Some("right"),
            Some(Alignment::None) | None => None,
        };
        let cell = Element::new(if self.is_in_table_head { "th" } else { "td" });
        Element { align, ..cell }
    }

    fn link_to(&self, href: String) -> Option<Element> {
        let may_link = is_live(&href) && !self.is_within("a");
        may_link.then(|| Element::link(href))
    }

    fn is_within(&self, tag: &str) -> bool {
        self.open.iter().any(|element| element.tag == tag)
    }

    /// Adds text, and makes links of the bare addresses in it.
    fn add_text(&mut self, text: &str) {
        let may_link = !self.is_within("pre");
        for span in LinkFinder::new().spans(text) {
            let words = span.as_str();
            let link = match span.kind() {
                Some(LinkKind::Url) if may_link => self.link_to(words.to_owned()),
                Some(LinkKind::Email) if may_link => self.link_to(format!("mailto:{words}")),
                _ => None,
            };
            match link {
                Some(link) => self.add_element(link.with_text(words)),
                None => self.add_node(Node::Text(words.to_owned())),
            }
        }
    }

    fn add_element(&mut self, element: Element) {
        self.add_node(Node::Element(element));
    }

    fn add_node(&mut self, node: Node) {
        match self.open.last_mut() {
            Some(parent) => parent.children.push(node),
            None => self.roots.push(node),
        }
    }
}

fn is_live(href: &str) -> bool {
    LIVE_SCHEMES.iter().any(|scheme| {
        let start = href.get(..scheme.len()).unwrap_or_default();
        start.eq_ignore_ascii_case(scheme)
    })
}
