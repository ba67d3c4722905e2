import { accessSync, constants } from "node:fs"
import { messageOf } from "./errors.ts"

// `opty setup opencode` defines this in the line that it writes above the bundle.
declare const OPTY_PROGRAMS: { readonly opty: string; readonly helper: string }

/** Returns the path of one of opty's programs. PATH is never searched. */
export function program(name: "opty" | "helper"): string {
  if (typeof OPTY_PROGRAMS === "undefined") {
    throw new Error("opty: this plugin was copied, not installed; run `opty setup opencode`")
  }
  try {
    accessSync(OPTY_PROGRAMS[name], constants.X_OK)
  } catch (error) {
    throw new Error(`opty: a program is missing (${messageOf(error)}); install opty, and run \`opty setup opencode\``)
  }
  return OPTY_PROGRAMS[name]
}
