#!/bin/sh
# Usage: embed.sh SYMBOL FOLDER FILE...
# Prints C source for a table of the folder's files, as common/embedded.h declares it.
set -eu
symbol=$1
folder=$2
shift 2

echo '#include "common/embedded.h"'
index=0
for file; do
    echo "static const uint8_t file_${index}[] = {"
    od -An -v -tu1 "$file" | sed 's/[0-9][0-9]*/&,/g'
    echo '0 };'
    index=$((index + 1))
done

echo "const struct embedded_file ${symbol}[] = {"
index=0
for file; do
    echo "{ \"${file#"$folder"/}\", { file_$index, sizeof(file_$index) - 1 } },"
    index=$((index + 1))
done
echo '{ NULL, { NULL, 0 } } };'
