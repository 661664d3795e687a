//! Fuzzes URI normalization and template matching. The input is a URI, and optionally a tab and a
//! template.
#![no_main]

use toolgate_core::uri::{self, UriTemplate};

libfuzzer_sys::fuzz_target!(|input: &str| {
    let (uri, template) = input.rsplit_once('\t').unwrap_or((input, ""));
    _ = uri::find_equivalent_forms(uri);
    if let Ok(Some(normalized)) = uri::normalize(uri) {
        assert!(!matches!(uri::normalize(&normalized), Ok(Some(_))), "normalizing twice differs");
    }
    if !template.is_empty() {
        let template = UriTemplate::new(template);
        assert!(!template.matches(uri) || template.matches_leniently(uri), "lenient is stricter");
    }
});
