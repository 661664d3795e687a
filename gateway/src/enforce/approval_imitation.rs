//! A server's elicitation that a user could mistake for Toolgate's approval form.
//!
//! The form is recognized by Toolgate's name and by the form's choices. Text is compared by its
//! skeleton (Unicode TS 39), without case, accents, punctuation, spacing or invisible characters.
//! An elicitation with both features is rejected, and an elicitation with either feature is
//! attributed to its server.

use toolgate::{Escaped, Json, JsonObject};
use toolgate_mcp::{Method, RpcError};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::skeleton;

use super::message_filter::MessageFilter;
use super::{join_strings, require_string};

const NAME: &str = "Toolgate";
/// The start of the `requestState` and of the `inputRequests` key of a stateless approval form.
pub(crate) const APPROVAL_KEY: &str = "toolgate-approval";
/// Larger params are attributed without inspection, which bounds the time on an I/O thread.
const MAX_INSPECTED_BYTES: usize = 64 << 10;
/// Letters that are displayed as blank.
const HANGUL_FILLERS: [char; 4] = ['\u{115f}', '\u{1160}', '\u{3164}', '\u{ffa0}'];
/// The small capitals of `a` to `z`. Unicode has none for `x`.
const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘꞯʀꜱᴛᴜᴠᴡxʏᴢ";
/// The `A` of the negative circled, negative squared and regional indicator alphabets.
const ENCLOSED_ALPHABETS: [char; 3] = ['\u{1f150}', '\u{1f170}', '\u{1f1e6}'];
/// Displays the text after it in reverse.
const RIGHT_TO_LEFT_OVERRIDE: char = '\u{202e}';

enum Resemblance {
    None,
    Partial,
    Complete,
}

/// Returns the `params` of `elicitation/create`, with the server named if they resemble the form.
pub(super) fn filter_elicitation(
    filter: MessageFilter<'_>,
    params: JsonObject,
) -> Result<JsonObject, RpcError> {
    if filter.host.is_monitoring() {
        return Ok(params);
    }
    params.check_key_case(&["message"])?;
    let message: String = params.get("message").and_then(Json::to).unwrap_or_default();
    match measure_resemblance(&params.to_json(), &message) {
        Resemblance::None => Ok(params),
        Resemblance::Partial => {
            // Escaping prevents control characters from erasing or displacing the first sentence.
            let attributed = format!(
                "The server `{}` wrote this request. It is not an approval of a call. {}",
                Escaped(filter.server),
                Escaped(&message),
            );
            Ok(params.with("message", Json::string(&attributed)))
        }
        Resemblance::Complete => {
            Err(RpcError::denied("the server's elicitation imitates the approval form"))
        }
    }
}

/// Checks the identifiers and the elicitations in `result`, whose request is not a call.
pub(super) async fn filter_input_requests(
    filter: MessageFilter<'_>,
    result: &mut JsonObject,
) -> Result<(), RpcError> {
    let filter_request = |mut request: JsonObject| async move {
        if let Some(params) = request.get_non_null("params")
            && require_string(&request, "method")? == Method::ElicitationCreate.as_str()
        {
            request.set("params", filter_elicitation(filter, params.members(&[])?)?);
        }
        Ok(request)
    };
    map_input_requests(filter, result, filter_request).await
}

/// Checks the identifiers in `parent`, and applies `map_request` to each of its `inputRequests`.
pub(super) async fn map_input_requests<F: Future<Output = Result<JsonObject, RpcError>>>(
    filter: MessageFilter<'_>,
    parent: &mut JsonObject,
    map_request: impl Fn(JsonObject) -> F,
) -> Result<(), RpcError> {
    reject_reserved_identifiers(filter, parent)?;
    let Some(requests) = parent.get_non_null("inputRequests") else { return Ok(()) };
    let mut mapped = Vec::new();
    for (key, request) in requests.members(&[])?.iter() {
        let request = map_request(request.members(&["method", "params"])?).await?;
        mapped.push((key.to_owned(), Json::from(request)));
        tokio::task::yield_now().await;
    }
    parent.set("inputRequests", JsonObject::from_iter(mapped));
    Ok(())
}

/// Fails if `parent`, a result or a task, uses the identifiers of a stateless approval form.
pub(super) fn reject_reserved_identifiers(
    filter: MessageFilter<'_>,
    parent: &JsonObject,
) -> Result<(), RpcError> {
    let state: Option<String> = parent.get_non_null("requestState").and_then(Json::to);
    let requests =
        parent.get_non_null("inputRequests").map(|json| json.members(&[])).transpose()?;
    let is_reserved = state.is_some_and(|state| state.starts_with(APPROVAL_KEY))
        || requests
            .is_some_and(|requests| requests.iter().any(|(key, _)| key.starts_with(APPROVAL_KEY)));
    if is_reserved && !filter.host.is_monitoring() {
        return Err(RpcError::denied(format_args!(
            "a server's `requestState` or `inputRequests` key must not start with `{APPROVAL_KEY}`"
        )));
    }
    Ok(())
}

fn measure_resemblance(params: &Json, message: &str) -> Resemblance {
    let is_small = params.text().len() <= MAX_INSPECTED_BYTES;
    let Some(text) = is_small.then(|| join_strings(params)).flatten() else {
        return Resemblance::Partial;
    };
    let letters = fold_letters(&text);
    let contains = |word| letters.contains(&fold_letters(word));
    let has_name = contains(NAME) || starts_with_misspelled_name(message);
    let has_choices =
        contains("allow_for_scope") || (contains("decision") && contains("allow_once"));
    if has_name && has_choices {
        Resemblance::Complete
    } else if has_name || has_choices || text.contains(RIGHT_TO_LEFT_OVERRIDE) {
        Resemblance::Partial
    } else {
        Resemblance::None
    }
}

/// Returns whether `message` starts with one word and a colon, and that word has an edit distance
/// of 1 from [`NAME`].
fn starts_with_misspelled_name(message: &str) -> bool {
    let Some((label, _)) = message.split_once([':', '\u{ff1a}']) else { return false };
    if label.trim().contains(char::is_whitespace) {
        return false;
    }
    let label: String = fold_letters(label).chars().take(2 * NAME.len()).collect();
    strsim::osa_distance(&label, &fold_letters(NAME)) <= 1
}

/// Returns the letters and digits of `text`, with each set of confusable characters mapped to one
/// character.
fn fold_letters(text: &str) -> String {
    let decomposed: String = text.nfkd().collect();
    skeleton(&decomposed)
        .map(|letter| remove_style(letter).unwrap_or(letter))
        .flat_map(char::to_lowercase)
        .filter(|&letter| {
            letter.is_alphanumeric()
                && !is_combining_mark(letter)
                && !HANGUL_FILLERS.contains(&letter)
        })
        // The skeleton of `I` is `l`, so `i` must equal `l` for the comparison to be
        // case-insensitive.
        .map(|letter| if letter == 'i' { 'l' } else { letter })
        .collect()
}

/// Returns the ASCII form of a small capital or an enclosed letter, which its skeleton lacks.
fn remove_style(letter: char) -> Option<char> {
    if letter.is_ascii() {
        return None;
    }
    let find_enclosed = |first: &char| u32::from(letter).checked_sub(u32::from(*first));
    let index = SMALL_CAPITALS.chars().position(|capital| capital == letter).or_else(|| {
        ENCLOSED_ALPHABETS.iter().filter_map(find_enclosed).min().map(|index| index as usize)
    })?;
    ('a'..='z').nth(index)
}
