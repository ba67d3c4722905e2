// What the model is told about files.
import { projectScratch, scratchDirectory } from "./paths.ts"

export function guidance(directory: string): string {
  return (
    "Commands run in opty's sandbox, and the file tools follow its policy. Commands have a /tmp and a home of their " +
    `own, which the file tools cannot write. Keep temporary files in ${projectScratch(directory)}, which both can use.`
  )
}

/** Makes OpenCode's own advice name the project's scratch directory. Other projects can change the one that it names. */
export function redirected(text: string, directory: string): string {
  const [shared, own] = [scratchDirectory(), projectScratch(directory)]
  return text.replace(`Use \`${shared}\``, () => `Use \`${own}\``).replace(`Prefer ${shared} `, () => `Prefer ${own} `)
}
