#!/bin/sh
# `df` in a sandbox with `watch: {system: true}`. It prints from what the machine's own `df -PT` said just before.
VISIBLE=$(for word; do [ -e "$word" ] && printf '<%s>' "$word"; done)
export VISIBLE
exec awk '
function fail(text) { print "df: " text | "cat >&2"; close("cat >&2"); exit 2 }
function up(x) { return x == int(x) ? x : int(x) + 1 }
function size(n,   power) {
  if (n !~ /^[0-9]+$/) return n
  if (!base) return sprintf("%.0f", up(n / (inodes ? 1 : unit)))
  for (n *= inodes ? 1 : 1024; up(n) >= base; n /= base) power++
  return sprintf(power && up(n * 10) < 100 ? "%.1f" : "%.0f", power && n < 10 ? up(n * 10) / 10 : up(n)) \
    (power ? substr(base == 1000 ? "kMGTPE" : "KMGTPE", power, 1) : "")
}
function absolute(path,   parts, count, i, whole) {
  count = split(path ~ /^\// ? path : ENVIRON["PWD"] "/" path, parts, "/")
  for (i = 1; i <= count; i++)
    if (parts[i] == "..") sub(/\/[^\/]*$/, "", whole)
    else if (parts[i] != "" && parts[i] != ".") whole = whole "/" parts[i]
  return whole "/"
}
function show(source, type, total, used, free, percent, place) {
  printf "%-16s%s %10s %10s %10s %5s %s\n", source, (typed ? sprintf(" %-8s", type) : ""), total, used, free, percent, place
}
function row(r,   f) {
  split(figures[r], f, " ")
  if (!(f[1] in skipped) && (!choosy || f[1] in chosen) && !(near && sources[r] ~ /:|^\/\//))
    show(sources[r], f[1], size(f[2]), size(f[3]), size(f[4]), f[5], places[r])
}
BEGIN {
  unit = 1
  long["--human-readable"] = "-h"; long["--si"] = "-H"; long["--inodes"] = "-i"; long["--print-type"] = "-T"
  for (i = 1; i < ARGC; i++) {
    word = ARGV[i] in long ? long[ARGV[i]] : ARGV[i]
    if (word !~ /^-/) { paths[++wanted] = absolute(word); seen[wanted] = index(ENVIRON["VISIBLE"], "<" word ">"); continue }
    if (word !~ /^-[hHkmiTPl]*([tx].*)?$/) fail("this sandbox knows only -h -H -k -m -i -T -P -l -t TYPE -x TYPE and paths")
    if (match(word, /[tx]/)) {
      type = RSTART < length(word) ? substr(word, RSTART + 1) : ARGV[++i]
      word = substr(word, 1, RSTART)
      if (word ~ /x/) skipped[type]; else { chosen[type]; choosy = 1 }
    }
    if (word ~ /[hHkm]/) { base = word ~ /h/ ? 1024 : word ~ /H/ ? 1000 : 0; unit = word ~ /m/ ? 1024 : 1 }
    inodes += word ~ /i/; typed += word ~ /T/; near += word ~ /l/
  }
  while ((getline line < ("/run/watch/" (inodes ? "inodes" : "blocks"))) > 0)
    if (match(line, / [^ ]+ +[-0-9]+ +[-0-9]+ +[-0-9]+ +[-0-9]+%? +\//)) {
      sources[++rows] = substr(line, 1, RSTART); figures[rows] = substr(line, RSTART, RLENGTH - 1)
      places[rows] = substr(line, RSTART + RLENGTH - 1); sub(/ +$/, "", sources[rows])
    }
  if (!rows) fail("the machine gave no figures for its disks; a network disk may be down")
  if (inodes) show("Filesystem", "Type", "Inodes", "IUsed", "IFree", "IUse%", "Mounted on")
  else show("Filesystem", "Type", base ? "Size" : unit > 1 ? "1M-blocks" : "1K-blocks", "Used", "Avail", "Use%", "Mounted on")
  for (r = 1; !wanted && r <= rows; r++) row(r)
  for (i = 1; i <= wanted; i++) {
    best = 0
    for (r = 1; r <= rows; r++)
      if (index(paths[i], absolute(places[r])) == 1 && length(places[r]) >= length(places[best])) best = r
    if (best) row(best); else fail("no disk is known for " paths[i])
    if (!seen[i] && paths[i] != absolute(places[best]))
      print "df: " paths[i] " cannot be seen from here, and may not exist. This is the disk it would be on." | "cat >&2"
  }
}' "$@"
