/** Shows the user something that no tool call is there to return. */
export type Report = (message: string) => void

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error)
}

export function codeOf(error: unknown): unknown {
  return error instanceof Error && "code" in error ? error.code : undefined
}

export function lastLine(text: string): string {
  return text.trimEnd().split("\n").at(-1) ?? ""
}
