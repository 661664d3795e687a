;; A plugin with a before hook. Tests substitute the upper-case placeholders.
(component
  IMPORT
  (core module $code
    (memory (export "memory") 1)
    (table 1 funcref)
    (data (i32.const 0) "\20\00\00\00\03")
    (data (i32.const 32) "raw")
    (func $start START)
    (start $start)
    (func (export "realloc") (param i32 i32 i32 i32) (result i32) i32.const 1024)
    (func (export "describe") (result i32) i32.const 0)
    (func (export "configure") (param i32 i32) (result i32) i32.const 64)
    ;; Runs the test's code unless the arguments are `{}`. The zeroed result at address 64 means `continue`.
    (func (export "before") (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
      (if (i32.gt_u (local.get 10) (i32.const 2)) (then BEFORE))
      i32.const 64))
  (core instance $core (instantiate $code))
  (alias core export $core "memory" (core memory $memory))
  (alias core export $core "realloc" (core func $realloc))

  (type $description (record (field "name" string) (field "version" string) (field "settings-schema" string)))
  (func $describe (result $description) (canon lift (core func $core "describe") (memory $memory)))
  (func $configure (param "settings" string) (result (result (error string)))
    (canon lift (core func $core "configure") (memory $memory) (realloc $realloc)))
  (instance $lifecycle
    (export "description" (type $description))
    (export "describe" (func $describe))
    (export "configure" (func $configure)))
  (export "toolgate:plugin/lifecycle@VERSION" (instance $lifecycle))

  (type $kind (enum "tool" "prompt" "resource" "resource-template" "instructions"))
  (type $capability (record (field "server" string) (field "kind" $kind) (field "name" string)
    (field "definition" string) (field "tags" (list string))))
  (type $call (record (field "capability" $capability) (field "arguments" string) (field "claims" (option string))))
  (type $severity (enum "error" "warning" "info"))
  (type $finding (record (field "rule" string) (field "severity" $severity) (field "pointer" string)
    (field "message" string) (field "passage" (option string))))
  (type $edit (record (field "pointer" string) (field "value" (option string))))
  (type $verdict (variant (case "continue") (case "modify" (list $edit)) (case "deny")))
  (type $answer (record (field "verdict" $verdict) (field "tags" (list string)) (field "findings" (list $finding))))
  (func $before (param "call" $call) (result $answer)
    (canon lift (core func $core "before") (memory $memory) (realloc $realloc)))
  (instance $hook
    (export "kind" (type $kind)) (export "capability" (type $capability)) (export "call" (type $call))
    (export "severity" (type $severity)) (export "finding" (type $finding)) (export "edit" (type $edit))
    (export "verdict" (type $verdict)) (export "answer" (type $answer))
    (export "before" (func $before)))
  (export "toolgate:plugin/invoke-before@VERSION" (instance $hook)))
