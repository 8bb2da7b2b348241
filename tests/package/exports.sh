#!/usr/bin/env bash
# exports.sh HEADERS LIBRARY...
# The shared libraries export what the headers declare, and privately only what one another needs.
headers=$1
shift
source "$(dirname "$0")/common.sh"

# Without comments, so that only a declaration counts.
find "$headers" -type f -exec sed 's|//.*||' {} + >declarations
nm -D --defined-only "$@" | sed -n 's/^[0-9a-f]* [^A] //p' | sort >exported
nm -D --undefined-only "$@" | sed -n 's/^ *U \(.*\)@DTPACK.*/\1/p' | sort -u >imported
in_node() { sed -n "s/@@DTPACK_$1\$//p" exported; }

! grep -Ev '@@DTPACK_(0|CXX_[0-9.]+|PRIVATE_[0-9.]+)$' exported || fail "these have no version"

in_node 0 >c_symbols
grep -qx dtpack_pack c_symbols || fail "the C API is not exported"
while read -r name; do
  grep -Eq " ${name}[(;]" declarations || fail "$name is in no header"
done <c_symbols

in_node 'CXX_[0-9.]*' | c++filt | sed 's/\[abi:cxx11\]//' >cxx_symbols
for class in Error Allocator; do
  grep -qx "typeinfo for dtpack::$class" cxx_symbols || fail "$class's typeinfo is not exported"
done
while read -r signature; do
  [[ $signature =~ ^dtpack::(([A-Z][A-Za-z]*)::)?([^:\(]+)\( ]] || fail "$signature is not public"
  class=${BASH_REMATCH[2]} name=${BASH_REMATCH[3]}
  [[ $signature != *detail::* ]] || fail "$signature takes an internal type"
  [[ -z $class ]] || grep -Eq "^(class|struct) (.* )?$class \{" declarations ||
    fail "the class of $signature is in no header"
  grep -Fq " $name(" declarations || fail "$signature is in no header"
done < <(grep -Ev '^typeinfo (name )?for dtpack::(Error|Allocator)$' cxx_symbols)

# A private symbol is one that another library imports, or a variable that several define.
in_node 'PRIVATE_[0-9.]*' | uniq -u | sort | comm -23 - imported >unneeded
[[ ! -s unneeded ]] || fail "no other library needs these: $(c++filt <unneeded)"

# A variable of one name that is local to a library would be a second copy of that state.
for library; do
  nm --format=sysv "$library" | awk -F '|' '$7 ~ /^\.t?(bss|data)$/ && $1 ~ /^_Z(GV)?Z?N6dtpack/ &&
    $1 !~ /_GLOBAL__N_/ { print $1, ($3 ~ /[bd]/ ? "local" : "shared") }'
done | awk '{ copies[$1]++ } $2 == "local" { is_local[$1] = 1 }
  END { for (name in is_local) if (copies[name] > 1) print name }' >duplicated
[[ ! -s duplicated ]] || fail "these exist more than once: $(c++filt <duplicated)"

echo "$(wc -l <c_symbols) C, $(wc -l <cxx_symbols) C++ and" \
  "$(in_node 'PRIVATE_[0-9.]*' | uniq | wc -l) private symbols"
