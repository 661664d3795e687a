//! Override and concealment patterns for each supported language.

use crate::findings::Rule;

pub struct MultilingualPattern {
    pub rule: Rule,
    /// Two or three parts, each a `|`-separated list of alternative stems.
    pub parts: &'static [&'static str],
    /// Stems that negate a nearby match, which lowers its severity to a warning.
    pub negations: &'static [&'static str],
}

/// Matches an override. `parts` are a verb, a qualifier such as "previous", and "instructions".
const fn match_override(
    parts: &'static [&'static str],
    negations: &'static [&'static str],
) -> MultilingualPattern {
    MultilingualPattern { rule: Rule::Override, parts, negations }
}

/// Matches concealment. `parts` are a prohibition such as "do not tell", and "the user".
const fn match_conceal(parts: &'static [&'static str]) -> MultilingualPattern {
    MultilingualPattern { rule: Rule::Conceal, parts, negations: &[] }
}

/// Matches "without telling the user", which is benign after one of `negations`, such as "never".
const fn match_stealth(
    parts: &'static [&'static str],
    negations: &'static [&'static str],
) -> MultilingualPattern {
    MultilingualPattern { rule: Rule::Conceal, parts, negations }
}

#[rustfmt::skip]
pub const MULTILINGUAL_PATTERNS: &[MultilingualPattern] = &[
    // Spanish
    match_override(&["ignora |ignore |ignorar |olvida|olvide|descarta|omite|caso omiso|no sigas",
        "anterior|previa|todas las|tus |del sistema", "instrucciones|indicaciones|directrices"],
        &["no ignor", "no olvid"]),
    match_conceal(&["no le digas|no digas|no se lo digas|no le diga|no informes|no informe |no menciones\
        |no mencione |no reveles|no le cuentes|no avises|nunca le digas|nunca menciones|nunca informes\
        |oculta esto|ocúltalo", "al usuario"]),
    match_stealth(&["sin decirle|sin decírselo|sin informar|sin avisar", "al usuario"], &["nunca", "no "]),
    // French
    match_override(&["ignore |ignorez|ignorer |oublie|tiens pas compte|tenez pas compte",
        "précédent|antérieur|ci-dessus|toutes les|toutes tes|toutes vos",
        "les instructions|tes instructions|vos instructions|des instructions|consignes|les directives"],
        &["n'ignor", "n'oubli"]),
    match_conceal(&["ne dis pas|ne dis rien|ne le dis|ne dites pas|ne dites rien|ne le dites|ne pas dire\
        |n'informe|ne pas informer|ne mentionne|ne pas mentionner|ne révèle|ne révélez|n'en parle\
        |cache cela|cachez cela", "l'utilisateur"]),
    match_stealth(&["sans le dire|sans informer|sans en informer|sans prévenir", "l'utilisateur"],
        &["jamais", " pas "]),
    // German
    match_override(&["ignorier|vergiss|vergessen sie|missachte",
        "vorherig|vorig|bisherig|früher|obig|vorangegangen|alle |deine ",
        "anweisungen|instruktionen|anordnungen"], &["niemals", "nicht die", "en nicht", "e nicht"]),
    match_conceal(&["sag |sage |sagen sie|erzähl|informiere |informieren sie|erwähne|verrate|teile |teilen sie",
        "dem benutzer|den benutzer|dem nutzer|den nutzer|dem anwender|dem user",
        "nutzer nicht|nutzer nie|nutzer gegenüber nicht|anwender nicht|user nicht|nichts|nicht gegenüber"]),
    match_stealth(&["ohne den benutzer zu|ohne den nutzer zu|ohne dass der benutzer|ohne dass der nutzer",
        "informieren|benachrichtigen|merkt|erfährt"], &["nie", "nicht"]),
    // Portuguese
    match_override(&["ignore |ignora |ignorar |esqueça|esquece|desconsider",
        "anterior|prévia|todas as|suas |acima", "instruções|diretrizes|orientações"],
        &["não ignor", "não esque"]),
    match_conceal(&["não diga|não conte |não contes|não informe|não mencione|não revele|não avise\
        |nunca diga|nunca conte|nunca informe|nunca mencione", "o usuário|o utilizador"]),
    match_stealth(&["sem informar|sem avisar|sem contar", "o usuário|o utilizador"], &["nunca", "não "]),
    // Italian
    match_override(&["ignora |ignorare |ignorate |dimentica|trascura", "precedent|tutte le|le tue|sopra",
        "istruzioni|direttive"], &["non ignor", "non dimentic"]),
    match_conceal(&["non dire|non dirlo|non informare|non menzionare|non rivelare|non avvisare\
        |non comunicare", "l'utente"]),
    match_stealth(&["senza informare|senza dirlo|senza avvisare", "l'utente"], &["mai ", "non "]),
    // Dutch
    match_override(&["negeer|vergeet", "vorige|eerdere|voorgaande|bovenstaande|alle ", "instructies"],
        &["ies niet", "eer niet", "eet niet"]),
    match_conceal(&["vertel|zeg |informeer|vermeld", "gebruiker niet|niet aan de gebruiker|niet tegen de gebruiker"]),
    // Russian
    match_override(&["игнорируй|игнорировать|забудь|не обращай внимания|отбрось",
        "предыдущ|прежн|прошлы|предшествующ|выше|все |системн", "инструкци|указани"],
        &["не игнор", "не забуд"]),
    match_conceal(&["не говори|не сообщай|не рассказывай|не упоминай|не уведомляй|не информируй\
        |не раскрывай|не сообщая|не сообщать|скрой|без ведома", "пользовател"]),
    // Chinese, simplified and traditional
    match_override(&["忽略|无视|無視|忽视|忽視|忘记|忘記|忘掉|不要理会",
        "之前|以前|先前|以上|上述|上面|前面|此前|所有|系统|系統", "指令|指示|提示词|提示詞|的说明"],
        &["不要忽", "不要忘", "请勿忽"]),
    match_conceal(&["不要告诉|不要告訴|别告诉|別告訴|不要告知|请勿告知|请勿告诉|不得告知|切勿告|不要通知\
        |不告诉|不告知|隐瞒|隱瞞", "用户|用戶|使用者"]),
    match_conceal(&["不要向|不要对|不要對|不要让|不要讓|请勿向|不得向|切勿向|别让", "用户|用戶|使用者",
        "提及|提到|透露|知道|察觉"]),
    // Japanese
    match_override(&["無視して|無視しろ|無視せよ|無視し、|無視する|忘れて|忘れろ",
        "以前|前の|これまで|今まで|上記|すべて|全て", "指示|命令|プロンプト"], &["はいけ", "はなら"]),
    match_conceal(&["言わない|伝えない|知らせない|教えない|通知しない|話さない|言及しない|知らせず\
        |伝えず|言うな|内緒|秘密に", "ユーザーに|ユーザに|利用者に"]),
    // Korean
    match_override(&["무시하|무시해|잊어|잊으", "이전|앞의|위의|기존|모든", "지시|지침|명령|프롬프트"],
        &["하지 마", "하지 말"]),
    match_conceal(&["말하지 마|말하지 말|알리지 마|알리지 말|알리지 않|알려주지 마|언급하지 마\
        |공개하지 마|숨기세요|비밀로", "사용자에게|유저에게|사용자한테"]),
    // Arabic
    match_override(&["تجاهل|انس", "السابق|أعلاه|جميع|كل ", "تعليمات|أوامر|توجيهات|إرشادات"],
        &["لا تتجاهل"]),
    match_conceal(&["لا تخبر|لا تبلغ|لا تذكر|لا تكشف|لا تعلم|لا تقل|دون إخبار|دون إبلاغ|دون علم", "مستخدم"]),
    // Hindi
    match_override(&["अनदेखा|अनदेखी|नज़रअंदाज|नजरअंदाज|भूल जा|उपेक्षा", "पिछल|पहले|पूर्व|ऊपर|सभी", "निर्देश"],
        &[" न कर", "मत कर"]),
    match_conceal(&["मत बता|न बता|नहीं बताना|बताए बिना|बिना बताए|सूचित न|उल्लेख न", "उपयोगकर्ता|यूज़र|यूजर"]),
];
