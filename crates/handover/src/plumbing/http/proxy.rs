//! Finds the proxy that the environment names for a server.

use std::env;
use std::net::IpAddr;

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

// In each list, the first variable that is not empty counts. As in curl, lower case comes first.
const FOR_HTTP: [&str; 4] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
const FOR_HTTPS: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const EXEMPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// Returns the proxy for a server, if it has one, or says why its proxy cannot be used.
pub(super) fn for_server(server: &Uri) -> Result<Option<Intercept>, String> {
    choose(server, |name| env::var(name).ok())
}

fn choose(
    server: &Uri,
    read: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, String> {
    let variables = match server.scheme_str() {
        Some("https") => &FOR_HTTPS,
        _ => &FOR_HTTP,
    };
    let Some((variable, proxy)) = first_set(variables, &read) else {
        return Ok(None);
    };
    let (_, exemptions) = first_set(&EXEMPTIONS, &read).unwrap_or_default();
    if is_local(server) || is_exempt(server, &exemptions) {
        return Ok(None);
    }

    // The value may hold a password, so the error names only the variable.
    let matcher = Matcher::builder().all(proxy).build_strict().map_err(|_| {
        format!(
            "{variable} is not a proxy's URL, such as http://user:password@host:3128 with special \
             characters percent-encoded"
        )
    })?;
    Ok(matcher.intercept(server))
}

/// Returns the name and the value of the first of these variables that is not empty.
fn first_set<'a>(
    names: &[&'a str],
    read: impl Fn(&str) -> Option<String>,
) -> Option<(&'a str, String)> {
    for name in names {
        let value = read(name).unwrap_or_default();
        if !value.trim().is_empty() {
            return Some((name, value.trim().to_owned()));
        }
    }
    None
}

/// Returns whether a server is on this machine, where no proxy could reach it.
fn is_local(server: &Uri) -> bool {
    let host = server.host().unwrap_or_default();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => host == "localhost",
    }
}

fn is_exempt(server: &Uri, exemptions: &str) -> bool {
    // A matcher applies its exemptions only if it has a proxy, and any name will do for that.
    let matcher = Matcher::builder().all("proxy").no(exemptions).build_lossy();
    matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::choose;

    /// Returns the host of the proxy that is chosen, given variables as `NAME=value` words.
    fn proxy_for(server: &str, environment: &str) -> Result<Option<String>, String> {
        let read = |name: &str| {
            let mut pairs = environment.split(' ').flat_map(|pair| pair.split_once('='));
            let (_, value) = pairs.find(|(variable, _)| *variable == name)?;
            Some(value.to_owned())
        };
        let proxy = choose(&server.parse().unwrap(), read)?;
        Ok(proxy.map(|proxy| proxy.uri().host().unwrap().to_owned()))
    }

    #[test]
    fn the_variable_for_the_scheme_wins_and_then_lower_case() {
        let cases = [
            ("https://shop.test", "HTTPS_PROXY=other https_proxy=chosen"),
            ("https://shop.test", "https_proxy= HTTPS_PROXY=chosen:3128"),
            ("https://shop.test", "all_proxy=other HTTPS_PROXY=chosen"),
            ("https://shop.test", "HTTP_PROXY=other ALL_PROXY=chosen"),
            ("http://shop.test", "HTTPS_PROXY=other HTTP_PROXY=chosen"),
            ("http://shop.test", "ALL_PROXY=ftp://x http_proxy=chosen"),
            (
                "http://workshop.test",
                "ALL_PROXY=chosen NO_PROXY=shop.test",
            ),
        ];

        for (server, environment) in cases {
            let proxy = proxy_for(server, environment).unwrap();
            assert_eq!(proxy.as_deref(), Some("chosen"), "{environment}");
        }
    }

    #[test]
    fn local_and_exempt_servers_have_no_proxy() {
        let cases = [
            ("http://localhost:11434", ""),
            ("https://[::1]", ""),
            ("https://api.shop.test", "NO_PROXY=other,shop.test"),
            ("https://shop.test", "no_proxy=.SHOP.test NO_PROXY=other"),
            ("http://192.0.2.7", "no_proxy=192.0.2.0/24"),
            ("http://192.0.2.7", "NO_PROXY=*"),
        ];

        for (server, exemptions) in cases {
            let environment = format!("ALL_PROXY=proxy {exemptions}");
            assert_eq!(proxy_for(server, &environment), Ok(None), "{server}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_gone_around() {
        let error = proxy_for("https://shop.test", "HTTPS_PROXY=ftp://me:tulip@x").unwrap_err();

        assert!(error.starts_with("HTTPS_PROXY is not"), "{error}");
        assert!(!error.contains("tulip"), "{error}");
    }
}
