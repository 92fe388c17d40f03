/* locum completion. The scripts know no command: they ask complete.c, which reads the table. */
#include "clients/cli/commands.h"
#include "clients/output.h"

/* clang-format off */
static const char BASH_SCRIPT[] =
    "# Completion of locum for bash. The program itself says what may come next.\n"
    "_locum() {\n"
    "    local line=${COMP_LINE:0:COMP_POINT} words=() word kind i\n"
    "\n"
    "    # Bash splits words at : and =, so join those that touch.\n"
    "    for ((i = 0; i <= COMP_CWORD; i++)); do\n"
    "        [[ $i -eq 0 || $line == [[:space:]]* ]] && words+=(\"\")\n"
    "        line=${line#\"${line%%[![:space:]]*}\"}\n"
    "        word=${line:0:${#COMP_WORDS[i]}}\n"
    "        line=${line:${#word}}\n"
    "        words[${#words[@]} - 1]+=${word#[\\\"\\']}\n"
    "    done\n"
    "    local kept=${words[${#words[@]} - 1]%\"$2\"}\n"
    "\n"
    "    COMPREPLY=()\n"
    "    {\n"
    "        read -r kind\n"
    "        while IFS=' ' read -r word _; do COMPREPLY+=(\"${word#\"$kept\"}\"); done\n"
    "    } < <(\"${1/#\\~\\//$HOME/}\" __complete \"${words[@]:1}\" 2>/dev/null)\n"
    "    case $kind in\n"
    "    files) compopt -o default ;;\n"
    "    folders) compopt -o dirnames ;;\n"
    "    programs) compopt -o filenames; mapfile -t COMPREPLY < <(compgen -c -- \"$2\") ;;\n"
    "    esac\n"
    "}\n"
    "complete -F _locum locum\n";

static const char ZSH_SCRIPT[] =
    "#compdef locum\n"
    "# Completion of locum for zsh. The program itself says what may come next.\n"
    "_locum() {\n"
    "    local -a lines described\n"
    "    local line word note\n"
    "\n"
    "    lines=(\"${(@f)$(${(Q)words[1]/#\\~\\//$HOME/} __complete \\\n"
    "        \"${(@Q)words[2,CURRENT-1]}\" \"$PREFIX\" 2>/dev/null)}\")\n"
    "    case $lines[1] in\n"
    "    files) compset -P 1 '--*='; _files ;;\n"
    "    folders) compset -P 1 '--*='; _files -/ ;;\n"
    "    programs) _command_names -e ;;\n"
    "    *)\n"
    "        for line in \"${(@)lines[2,-1]}\"; do\n"
    "            word=${line%% *} note=${line#* }\n"
    "            described+=(\"${word//:/\\\\:}${note:+:${note//\\\\/\\\\\\\\}}\")\n"
    "        done\n"
    "        _describe locum described\n"
    "        ;;\n"
    "    esac\n"
    "}\n"
    "if [[ $funcstack[1] == _locum ]]; then _locum \"$@\"; else compdef _locum locum; fi\n";

static const char FISH_SCRIPT[] =
    "# Completion of locum for fish. The program itself says what may come next.\n"
    "function __locum_complete\n"
    "    set -l words (commandline -opc)\n"
    "    set -l typed (commandline -ct | string trim -l -c \\\"\\')\n"
    "    set -l program (string replace -r '^~/' $HOME/ -- $words[1])\n"
    "    command -q $program; or return\n"
    "    set -l lines (command $program __complete $words[2..] \"$typed\" 2>/dev/null)\n"
    "    set -l flag (string match -r -- '^--[^=]*=' \"$typed\")\n"
    "    set -l path (string replace -r -- '^--[^=]*=' '' \"$typed\")\n"
    "\n"
    "    switch \"$lines[1]\"\n"
    "        case files\n"
    "            printf '%s\\n' \"$flag\"(__fish_complete_path \"$path\")\n"
    "        case folders\n"
    "            printf '%s\\n' \"$flag\"(__fish_complete_directories \"$path\")\n"
    "        case programs\n"
    "            __fish_complete_command\n"
    "        case words\n"
    "            string replace ' ' \\t -- $lines[2..]\n"
    "    end\n"
    "end\n"
    "complete -c locum -f -a '(__locum_complete)'\n";
/* clang-format on */

static bool handle_completion(struct call *call, struct err *err)
{
    struct slice shell = slice_of(call->arguments[0]);
    const char *script = slice_is(shell, "bash")   ? BASH_SCRIPT
                         : slice_is(shell, "zsh")  ? ZSH_SCRIPT
                         : slice_is(shell, "fish") ? FISH_SCRIPT
                                                   : NULL;
    OWNED(json_release) json_t *answer = json_pack("{s:s?}", "script", script);

    if (!script)
        return fail(err, &ERR_USAGE, "'completion' takes %s", call->command->arguments[0]);
    if (call->json)
        print_json(answer);
    else
        print_lines("", script);
    return true;
}

/* clang-format off */
const struct command completion_commands[] = {
    {
        .name = "completion",
        .summary = "Print a script that makes the Tab key complete in your shell",
        .arguments = { "bash|zsh|fish" },
        .details =
            "'make install' puts these where the shells find them. Otherwise, add one of the\n"
            "examples to your shell's start-up file; in zsh, after compinit. Names and ids come\n"
            "from the broker if it is running: completion never starts it.\n",
        .example =
            "eval \"$(locum completion bash)\"\n"
            "eval \"$(locum completion zsh)\"\n"
            "locum completion fish | source",
        .handle = handle_completion,
    },
    { 0 },
};
/* clang-format on */
