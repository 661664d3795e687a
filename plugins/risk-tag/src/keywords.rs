//! Categorizes the words of a tool name. Only base forms are listed, so `deleted` is not a verb.

use foldhash::HashMap;

use crate::risk::Reason::{self, Deletes, Executes, Pays, Sends, Writes};
use crate::words::{Word, split_words};

#[derive(Clone, Copy, Eq, PartialEq)]
pub enum KeywordCategory {
    /// A read verb that is never a noun, so all later words are its object: `get_delete_marker`.
    Getter,
    /// A read verb that may also be a noun or a prefix: `list_delete`.
    ReadVerb,
    /// An action verb in any position.
    Verb(Reason),
    /// An action if it is the first verb, and otherwise a noun: `transfer_funds`, `find_transfer`.
    VerbOrNoun(Reason),
    /// A verb that creates or starts its object: `create_payment`.
    Initiator(Option<Reason>),
    /// A noun that implies risk after an initiator or without a verb: `open_shell`, `bash`.
    Noun(Reason),
    /// A verb whose effect is unknown: `manage_list`.
    GenericVerb,
    /// A noun that implies a read without a verb: `git_status`.
    ReportNoun,
    /// A word that is never a verb and implies no risk.
    NeutralNoun,
    Conjunction,
    Unknown,
}

const KEYWORDS: &[(KeywordCategory, &str)] = &[
    (KeywordCategory::Getter, "get describe explain retrieve"),
    (
        KeywordCategory::ReadVerb,
        "list read search find fetch query lookup look show view browse inspect count check \
         validate analyze analyse compare calculate estimate summarize preview discover explore \
         grep glob ls cat peek exists is has whoami ping echo think parse decode recommend \
         suggest diff hget hgetall hexists lrange llen smembers zrange xrange mget",
    ),
    (
        KeywordCategory::Verb(Executes),
        "execute exec eval invoke spawn runcommand runcode runscript",
    ),
    (KeywordCategory::VerbOrNoun(Executes), "run evaluate launch deploy install rerun"),
    (
        KeywordCategory::Noun(Executes),
        "shell bash sh zsh powershell terminal command cmd script repl ssh sudo subprocess \
         applescript osascript kubectl interpreter",
    ),
    (
        KeywordCategory::Verb(Deletes),
        "delete del remove rm rmdir destroy erase wipe purge drop truncate prune unlink uninstall \
         kill terminate revoke clear flush discard shred nuke expunge evict teardown forget \
         flushdb flushall hdel xdel lrem srem zrem lpop rpop",
    ),
    (KeywordCategory::VerbOrNoun(Deletes), "reset clean cleanup trash empty"),
    (KeywordCategory::Verb(Pays), "pay buy sell withdraw donate disburse remit"),
    (
        KeywordCategory::VerbOrNoun(Pays),
        "transfer charge refund purchase trade swap deposit stake mint payout wire spend bid",
    ),
    (
        KeywordCategory::Noun(Pays),
        "payment payments order orders checkout money funds transaction invoice eth sol btc usdc",
    ),
    (KeywordCategory::Verb(Sends), "publish notify sendmail sendmessage"),
    (
        KeywordCategory::VerbOrNoun(Sends),
        "post upload reply forward share invite broadcast push tweet retweet",
    ),
    (KeywordCategory::Noun(Sends), "email mail message sms notification comment dm"),
    (
        KeywordCategory::Verb(Writes),
        "write update edit modify insert upsert append add set put save rename move replace \
         overwrite alter enable disable activate deactivate assign mkdir chmod chown hset sadd \
         zadd xadd unpublish lpush rpush",
    ),
    (
        KeywordCategory::VerbOrNoun(Writes),
        "patch change copy merge commit apply import export download store mark toggle archive \
         unarchive restore revert rollback configure register subscribe unsubscribe cancel close \
         reopen stop restart pause resume scale migrate sync upgrade attach detach duplicate clone \
         fork grant init initialize ingest reorder rotate schedule click fill lock unlock ban",
    ),
    (KeywordCategory::Initiator(Some(Writes)), "create make place"),
    (KeywordCategory::Initiator(Some(Sends)), "send submit"),
    (
        KeywordCategory::Initiator(None),
        "start trigger open initiate process confirm approve capture complete finalize",
    ),
    (
        KeywordCategory::GenericVerb,
        "manage handle do perform call use generate build switch resolve",
    ),
    (
        KeywordCategory::ReportNoun,
        "status info details stats statistics summary history log logs tree help",
    ),
    (
        KeywordCategory::NeutralNoun,
        "git system server service health directory file user account project repo db database \
         cluster node nodes pod pods model token api connection",
    ),
    (KeywordCategory::Conjunction, "and or then"),
];

pub struct KeywordTable(HashMap<Word, KeywordCategory>);

impl KeywordTable {
    pub fn new() -> Self {
        let entries = KEYWORDS
            .iter()
            .flat_map(|(category, list)| split_words(list).map(|word| (word, *category)));
        Self(entries.collect())
    }

    pub fn categorize_words(&self, identifier: &str) -> impl Iterator<Item = KeywordCategory> {
        split_words(identifier)
            .map(|word| self.0.get(&word).copied().unwrap_or(KeywordCategory::Unknown))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_keyword_has_one_category() {
        let keyword_count: usize = KEYWORDS.iter().map(|(_, list)| split_words(list).count()).sum();
        assert_eq!(KeywordTable::new().0.len(), keyword_count);
    }
}
