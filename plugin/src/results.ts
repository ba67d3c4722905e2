// The text that grep and glob return, which has the same form in both versions:
//
//   Found 2 matches        /a/file
//   /a/file:               /another/file
//     Line 1: text
//
//   /another/file:
//     Line 7: text

const COUNT = /^Found \d+ matches.*\n/
const TRUNCATION = /\n\n\(Results [^\n]*$/
const MATCH = /^ {2}Line \d+: /gm

/** Splits the text into one entry for each file. */
function parse(output: string) {
  const head = COUNT.exec(output)?.[0] ?? ""
  const foot = TRUNCATION.exec(output)?.[0] ?? ""
  const separator = head ? "\n\n" : "\n"
  const body = output.slice(head.length, output.length - foot.length)
  const entries = body.startsWith("/") ? body.split(new RegExp(`${separator}(?=/)`)) : []
  const pathOf = (entry: string) => (head ? entry.replace(/:\n {2}Line .*/s, "") : entry)
  return { head, foot, separator, entries: entries.map((text) => ({ path: pathOf(text), text })) }
}

export function pathsIn(output: string): string[] {
  return parse(output).entries.map(({ path }) => path)
}

export function countIn(output: string): number {
  return COUNT.test(output) ? (output.match(MATCH)?.length ?? 0) : pathsIn(output).length
}

/**
 * Returns the text as it would be without some files, which is `nothing` if no other is left. Any trace of them would
 * let a model spell out a hidden file, by trying which patterns match.
 */
export function leaveOut(output: string, omitted: ReadonlySet<string>, nothing: string): string {
  const { head, foot, separator, entries } = parse(output)
  const body = entries.flatMap(({ path, text }) => (omitted.has(path) ? [] : text)).join(separator)
  return (body ? head.replace(/\d+/, String(countIn(head + body))) + body : nothing) + foot
}
