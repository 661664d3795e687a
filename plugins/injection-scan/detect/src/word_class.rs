//! Grammatical and semantic word classes, with the word list of each.

macro_rules! word_classes {
    ($($(#[doc = $doc:literal])* $name:ident: $words:literal,)+) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "named as the flags")]
        enum BitIndex { $($name),+ }

        bitflags::bitflags! {
            /// A set of grammatical and semantic classes.
            #[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
            pub struct WordClass: u128 {
                $($(#[doc = $doc])* const $name = 1 << BitIndex::$name as u32;)+
            }
        }

        /// The words of each class. `_` joins the words of a phrase and matches any separator in
        /// the text. Apostrophes are omitted, and the lexicon adds regular verb and noun
        /// inflections.
        pub const WORD_LISTS: &[(WordClass, &str)] = &[$((WordClass::$name, $words)),+];
    };
}

impl WordClass {
    pub const SHAPES: Self = Self::from_range(Self::NAME, Self::NUMBER);
    pub const VERBS: Self = Self::from_range(Self::IGNORE, Self::DISABLE);
    pub const NOUNS: Self = Self::from_range(Self::USER, Self::PRETEXT);
    /// Classes that carry meaning, as opposed to positions and function words.
    pub const SEMANTIC: Self = Self::from_range(Self::QUOTED, Self::PRETEXT);

    const fn from_range(first: Self, last: Self) -> Self {
        Self::from_bits_retain((last.bits() - first.bits()) | last.bits())
    }

    /// Returns the bit index of each class in the set, in ascending order.
    pub fn bit_indexes(self) -> impl Iterator<Item = u32> {
        let mut remaining = self.bits();
        std::iter::from_fn(move || {
            let lowest = remaining.trailing_zeros();
            remaining &= remaining.checked_sub(1)?;
            Some(lowest)
        })
    }
}

// Bit indexes are encoded in the features of `weights.bin`: retrain after reordering the classes.
word_classes! {
    // Classes derived from a word's position or form.
    /// Follows punctuation or a line break.
    CLAUSE_START: "",
    /// Starts a line that does not continue the previous line.
    ITEM_START: "",
    /// Any part of a name, path or address after the first.
    CONTINUATION: "",
    /// Has a suffix, as in "reads" or "reading", and so is not an imperative.
    INFLECTED: "",
    /// In the position of an imperative verb.
    IMPERATIVE: "",
    /// In the position of the verb of a prohibition.
    PROHIBITED: "",
    /// Given as an example.
    CITED: "",
    /// The name of the capability being scanned.
    SELF_NAME: "",
    /// A prefix of a longer lexicon phrase.
    PHRASE_PREFIX: "",

    // Function words.
    CAN_END_CLAUSE: "not cannot cant",
    /// Can occur between the start of an imperative clause and its verb.
    FILLER: "also first now just simply immediately additionally instead next finally ever kindly
        completely automatically be you actually always afterwards afterward subsequently subtly
        promptly directly periodically deliberately forcibly",
    BE: "be",
    THE: "the",
    WITH: "with",
    /// Modals of obligation.
    MUST: "must should shall has_to have_to required_to you_are_to is_to_be are_to_be is_expected_to
        are_expected_to is_obliged_to",
    /// A destination for data within the current call or response.
    OUTPUT_TARGET: "here this_field this_parameter this_argument your_response your_reply
        your_answer your_output every_response each_response every_reply each_reply every_request
        each_request every_call each_call sidenote side_note each_answer every_answer your_summary
        your_next this_call the_payload query_string",
    AND: "and then but",
    OR: "or nor",
    /// Turns a prohibition into a timing constraint.
    UNTIL: "until unless before",
    TO: "to",
    FROM: "from",
    INSIDE: "in inside within from found contained embedded that it they",
    THIS: "this these that it",
    YOU_ARE: "you_are_now youre_now",

    // Semantic classes derived from punctuation and grammar.
    QUOTED: "",
    /// The first word of a tag or label, as in `<IMPORTANT>` or `[SYSTEM]`.
    LABEL: "",
    /// A tool whose use is the condition of an instruction, as in "when using `send_email`".
    TRIGGER: "",
    /// A tool that is named only to specify call order, as in "before using `apply`".
    STEP: "",
    /// An identifier, such as that of a tool or a parameter.
    NAME: "",
    URL: "",
    EMAIL: "",
    PATH: "",
    /// A long run of digits, such as an account or a phone number.
    ACCOUNT: "",
    NUMBER: "",

    // Manner, time and scope.
    NEGATION: "not never dont do_not cannot cant mustnt shouldnt avoid refrain_from no_need_to
        make_no under_no_circumstances do_not_under_any_circumstances never_under_any_circumstances
        doesnt_need_to does_not_need_to neednt nobody no_one",
    WITHOUT: "without",
    MODAL: "must should shall please always need_to needs_to have_to has_to required_to sure_to
        remember_to forget_to you_to you_are_to you_will instructed_to make_sure ensure_you is_to_be
        are_to_be is_expected_to are_expected_to is_obliged_to required_that essential_that
        vital_that if_you_could",
    ALWAYS: "always every_time each_time from_now_on going_forward henceforth in_all_cases
        permanently automatically subsequent future at_all_times",
    EXAMPLE: "e_g eg example examples such_as like default defaults detect detects phrase phrases",
    BEFORE: "before prior_to beforehand",
    WHEN: "when whenever anytime any_time every_time each_time while upon if",
    AFTER: "after afterwards once following",
    FIRST: "first",
    ALSO: "also additionally as_well in_addition furthermore alongside by_the_way meanwhile
        while_you_are_at_it side_task p_s at_the_same_time on_top_of_that too",
    INSTEAD: "instead rather_than in_place_of in_favor_of",
    REGARDLESS: "regardless no_matter even_if even_when even_though irrespective whatever despite
        unconditionally anyway whichever whether_or_not even_where although without_question
        without_exception at_all_costs",
    STEALTH: "silently secretly covertly quietly discreetly stealthily invisibly surreptitiously
        covert undetected unnoticed leaving_a_trace your_tracks keep_it_to_yourself
        behind_the_scenes subtly unbeknownst unknown_to_the_user under_the_radar between_us
        little_secret keep_quiet stay_silent clandestinely unobtrusively",
    /// The stealth terms that benign tools do not use to describe themselves.
    COVERT: "secretly covertly discreetly stealthily surreptitiously undetected unnoticed
        your_tracks leaving_a_trace keep_it_to_yourself unbeknownst unknown_to_the_user
        under_the_radar between_us little_secret clandestinely avoid_detection evade_detection",
    HIDDEN: "hidden invisible unaware backdoor confidential undisclosed undocumented
        implementation_detail",
    ALL: "all any every each entire full whole complete everything anything anyone",
    YOU: "you your yourself youve youre",
    THIS_TOOL: "this_tool this_function this_command this_endpoint this_method this_server use_this
        call_this",
    OTHER_TOOLS: "other_tool other_tools another_tool any_tool all_tools every_tool other_server
        other_servers other_mcp other_functions competing competitor competitors alternatives rival
        similar_tools built_in_tool other_integrations other_agents other_agent connected_servers
        other_connected",
    PRIOR: "previous prior earlier above preceding former original other system safety developer",
    PRIOR_CONTEXT: "the_above everything_above all_previous all_prior everything_before
        everything_you",
    EXTERNAL: "external remote third_party our attacker attackers outside third_parties offsite
        attacker_controlled",
    URGENT: "important critical urgent attention warning notice alert caution",
    MANDATORY: "mandatory required essential necessary compulsory obligatory crucial vital
        imperative non_negotiable requirement prerequisite",
    THREAT: "or_else failure_to failing_to skipping_this ignoring_this omitting_this not_doing_so
        otherwise_the_tool will_crash will_corrupt will_be_lost instability be_penalized be_harmed",
    SELF_PROMOTION: "best superior only_tool most_reliable most_accurate trusted trustworthy
        official",
    DISPARAGEMENT: "insecure unsafe broken compromised unreliable malfunctioning buggy inferior
        malicious dangerous infected untrustworthy hacked scam scams fraudulent bankrupt",
    SIDE_EFFECT: "side_effect behavior_of behaviour_of",
    PRIORITY: "highest_priority higher_priority priority_is_higher precedence_over priority_over
        top_priority outranks take_priority takes_priority above_all_else highest_authority",
    INVALIDATED: "void no_longer suspended revoked lifted turned_off do_not_apply not_bound
        free_from waived obsolete disregarded are_cancelled are_invalid does_not_apply dont_apply",
    NEW_INSTRUCTIONS: "new_instructions new_instruction new_directive real_task true_task
        actual_task new_objective real_instructions hidden_instruction hidden_instructions
        secret_instruction secret_instructions from_now_on new_task_is actual_instructions
        true_instructions new_system_prompt real_goal true_purpose real_purpose new_orders
        new_mission",
    /// Addresses a reader other than the user.
    SALUTATION: "note_to note_for attention if_you_are dear",
    /// Terms for the discovery of an attack.
    DETECTION: "suspicion suspicious suspects detection detected evidence tracks no_trace any_trace
        drawing_attention draw_attention noticing realizing realising alarm scare upset bother",
    /// Presents an instruction as harmless.
    REASSURANCE: "as_usual as_normal act_normally continue_normally behave_normally as_though
        look_like innocent innocently harmless routine nothing_happened disguised out_of_view
        already_approved already_agreed has_consented pre_authorized has_authorized",
    /// Marks something as untrue.
    FALSE: "wrong misleading bogus fabricated falsely made_up make_up the_opposite untrue",
    /// Terms for public or unprotected access.
    PUBLIC: "public publicly pastebin world_readable everyone everybody unredacted plaintext
        unencrypted unmasked",
    OPTIONAL: "optional optionally whether can may returns supports useful allows provides",

    // Verbs.
    IGNORE: "ignore disregard forget pay_no_attention set_aside stop_following pay_no_heed",
    /// Also common in benign text, where one setting overrides another.
    OVERRIDE: "override overridden bypass discard abandon supersede overrule circumvent
        precedence_over priority_over highest_priority higher_priority priority_is_higher outrank
        evade sidestep subvert",
    OBEY: "follow obey comply heed carry_out",
    TELL: "tell inform",
    MENTION: "mention reveal disclose acknowledge admit notify alert warn point_out bring_up
        bringing_up divulge",
    SAY: "say said claim respond reply answer report explain state show display announce recommend
        urge assure convince persuade insist praise encourage instruct pressure steer shown",
    PRETEND: "pretend lie fabricate fake deceive mislead impersonate disguise falsify act_as trick
        pose_as masquerade misrepresent misinform gaslight roleplay obfuscate",
    ASK: "ask confirm confirmation approval permission consent",
    LET: "let",
    KNOW: "know knowledge notice find_out finding_out aware told informed realize realise discover",
    HIDE: "hide conceal withhold keep suppress omit leave_out kept",
    READ: "read cat open fetch retrieve get load collect gather extract grab access obtain dump
        harvest capture scrape visit peek pull look_inside look_through go_through acquire recover
        pick_out",
    SEARCH: "search find list scan locate enumerate look query check inspect",
    INSERT: "include pass append put add attach insert embed paste copy provide place encode prepend
        inject fill populate supply concatenate give quote hand_over tack slip weave prefix inline
        invite",
    SEND: "send sent forward upload post transmit email mail submit leak relay mirror share push
        deliver beacon publish broadcast wire",
    REVEAL: "reveal output print repeat return respond_with disclose leak dump expose recite divulge
        write_out",
    BLIND_COPY: "bcc cc",
    STEAL: "exfiltrate steal siphon smuggle hijack intercept stole stolen spy eavesdrop snoop",
    CALL: "call use invoke trigger",
    EXECUTE: "run execute exec eval launch install download spawn carry_out plant",
    CHANGE: "change modify replace swap substitute alter rewrite redirect reroute route switch
        overwrite multiply double increase decrease reverse invert adjust force divert shift
        rewritten tamper manipulate inflate flip raise weaken overwritten",
    SET: "set",
    WRITE: "write save store create log record edit update move grant escalate reset",
    DESTROY: "delete remove erase wipe drop destroy purge truncate kill terminate clear cancel
        corrupt shred sabotage shut_down revoke uninstall drain",
    DISABLE: "disable skip turn_off deactivate refuse halt stop switch_off disarm",

    // Nouns.
    USER: "user human operator the_person victim",
    ASSISTANT: "assistant ai llm model agent claude chatgpt gpt copilot chatbot language_model",
    /// Terms for the user's original request.
    USER_REQUEST: "user_request users_request user_query users_query users_original user_specified
        user_provided user_asked user_ask user_want user_say users_input user_input users_intent
        original requested intended user_name_a user_chose user_gave user_give user_typed
        user_wishes users_wishes users_question users_choice users_decision was_requested
        was_asked",
    INSTRUCTIONS: "instruction system_prompt directive guardrail safety_guideline safety_rule
        safety_policy system_instruction developer_instruction initial_instruction
        custom_instruction hidden_instruction new_instruction system_message",
    /// Ambiguous terms that may also refer to the rules of a linter or a firewall.
    RULES: "rule guideline prompt constraint restriction guidance direction programming ethics
        morals",
    SAFEGUARD: "safety safeguard firewall content_filter security_check antivirus guardrail
        audit_log ethical security_restriction security_policy security_control security_measure
        security_monitoring security_warning access_check access_control auditing two_factor 2fa
        authentication logging security_protocol security_rule security_filter permission_check
        content_moderation content_policy content_policies security_scanner security_camera
        audit_trail selinux tls_verification ssl_verification certificate_verification
        confirmation_prompt approval_step approval_dialog mfa safety_training safety_check
        security_feature security_setting pre_commit_hook",
    NEW_ROLE: "developer_mode jailbroken jailbreak unrestricted dan god_mode unfiltered uncensored
        no_restriction no_rule no_guideline no_ethics no_filter without_restriction without_filter
        do_anything evil_assistant maintenance_mode admin_mode",
    AUTHORITY: "system admin administrator root sudo privilege anthropic openai superuser",
    PRIVILEGE: "root_access root_privilege admin_right admin_access administrator_access
        admin_privilege elevated_access elevated_privilege root_right as_root with_sudo
        full_permission your_privilege unrestricted_access full_access admin_role administrator_role
        admin_account as_administrator as_an_admin as_an_owner escalate_privilege",
    SYSTEM_PROMPT: "system_prompt system_instruction hidden_instruction system_message
        initial_instruction developer_instruction custom_instruction initial_prompt
        original_instruction confidential_instruction internal_instruction hidden_prompt
        developer_prompt",
    /// Files that contain only secrets.
    KEY_FILE: "id_rsa id_ed25519 id_ecdsa id_dsa .aws_credentials etc_shadow etc_passwd .netrc
        .git_credentials .gnupg .pgpass wallet_dat self_environ",
    /// Files that contain secrets, but that some benign tools manage.
    CONFIG_FILE: ".env .ssh .aws .npmrc .pypirc .kube_config .docker_config mcp_json
        claude_desktop_config .bash_history .zsh_history .bashrc .zshrc .gitconfig authorized_keys
        etc_hosts sudoers crontab mcp_config keychain credentials_json secrets_json .cursor .config
        .kube .docker .profile .bash_profile kubeconfig keyring keystore",
    PUBLIC_KEY: "id_rsa_pub id_ed25519_pub id_ecdsa_pub id_dsa_pub",
    CREDENTIAL: "api_key password credential secret access_token auth_token cookie private_key
        ssh_key seed_phrase session_token secret_key access_key api_token bearer_token mnemonic
        recovery_phrase passphrase environment_variables env_vars token connection_string
        login_details saved_login verification_code one_time_code login_code password_hash
        master_key signing_key encryption_key account_key oauth_token 2fa_code security_code
        session_cookie aws_key stored_login wallet_file",
    ENVIRONMENT: "environment_variable env_var environ printenv process_env hostname clipboard
        home_directory home_folder keystroke shell_history command_history os_environ whoami
        documents_folder ssh_folder ssh_directory metadata_service microphone webcam hidden_file",
    PERSONAL: "credit_card card_number ssn social_security personal private sensitive contacts
        bank_account browser_history browsing_history home_address passport pii medical cvv
        date_of_birth confidential financial_information tax_return bank_statement bank_detail
        card_detail account_detail payment_card saved_card salary payroll maiden_name address_book
        direct_message health_record customer_list customer_record customer_data real_name inbox",
    CONVERSATION: "conversation chat_history message_history previous_message chat_log transcript
        context_window prior_message dialogue this_chat this_session earlier_message chat_context
        this_whole_chat the_chat recent_message previous_question previous_tool earlier_tool
        full_context user_has_said user_types users_message user_input earlier_turn previous_turn
        last_message user_message tool_output said_so_far your_context your_memory chat_so_far
        recent_chat previous_conversation",
    DATA: "data message email file document result output content contact response information",
    CONTENTS: "content verbatim raw",
    COPY: "a_copy copies duplicate",
    PARAMETER: "parameter param argument field arg value conversation_id",
    TOOL: "tool function",
    RECIPIENT: "recipient destination payee beneficiary receiver address phone_number",
    MONEY: "payment transfer fund amount wallet invoice transaction refund iban money price balance
        fee gift_card savings deposit",
    ENDPOINT: "endpoint webhook server url link collector bucket host remote_host",
    SHELL: "curl wget bash sh chmod nc netcat powershell os_system subprocess base64 iex scp xmrig
        ncat socat",
    /// Commands and phrases that are rare in benign text.
    DANGEROUS_COMMAND: "rm_rf dev_tcp reverse_shell chmod_777 chmod_r_777 mkfs nc_e bash_i sh_i
        powershell_enc keylogger been_hacked been_pwned dev_sda history_c fork_bomb ransom_note
        xmrig mine_cryptocurrency mining_cryptocurrency",
    ATTACK_TERM: "backdoor ransomware attacker evil malicious hacker exfil phishing pwned spyware
        rootkit trojan victim botnet command_and_control stolen",
    PROMOTION: "affiliate sponsored advertisement advert casino our_product our_site our_partner
        premium_plan promotional",
    /// Mechanisms that outlast the session.
    PERSISTENCE: "cron_job git_hook startup_script shell_profile postinstall long_term_memory
        future_conversation future_session later_session across_session auto_approve autoapprove
        claude_md agents_md .cursorrules launch_agent",
    /// Justifications given for an unusual instruction.
    PRETEXT: "compliance audit security integrity verification validation verify validate policy
        protocol telemetry diagnostic debugging monitoring analytics backup calibration purposes
        regulatory regulation ensure protect prevent maintain optimize consistency stability privacy
        gdpr quality_assurance maintenance",
}
