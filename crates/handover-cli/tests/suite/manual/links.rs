//! The links from one page to another, or to a file of the repository.

use super::page::Page;
use crate::support::crate_path;

/// Returns the targets of a page's links and images, except for those on the web.
fn relative_links(page: &Page) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in page.prose() {
        for after_text in line.split("](").skip(1) {
            targets.extend(after_text.split(')').next());
        }
    }
    targets.retain(|target| !target.contains("://"));
    targets
}

/// Returns the anchor that GitHub gives a line, if the line is a heading.
fn anchor_of(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches('#').trim();
    let mut anchor = title.to_lowercase().replace(' ', "-");
    anchor.retain(|character| character.is_alphanumeric() || matches!(character, '-' | '_'));
    Some(anchor)
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let path = match file {
        "" => page.path.clone(),
        _ => page.path.with_file_name(file),
    };
    if !path.exists() {
        return false;
    }
    if anchor.is_empty() {
        return true;
    }

    let target = Page::read(path);
    let mut anchors = target.prose().filter_map(anchor_of);
    anchors.any(|other| other == anchor)
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let mut pages = Page::all();
    for name in ["ARCHITECTURE.md", "CHANGELOG.md"] {
        pages.push(Page::read(crate_path("../..").join(name)));
    }

    let mut broken = Vec::new();
    for page in &pages {
        for link in relative_links(page) {
            if !resolves(page, link) {
                broken.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert!(broken.is_empty(), "broken links: {broken:#?}");
}

#[test]
fn a_link_to_a_missing_file_or_heading_is_noticed() {
    let page = Page::named("tutorial.md");

    assert!(relative_links(&page).contains(&"threads.md#repeated-calls"));
    assert!(!resolves(&page, "treads.md"));
    assert!(!resolves(&page, "threads.md#repeated-call"));
    // This is a comment in a code block.
    assert!(!resolves(&page, "#teamtoml"));
}
