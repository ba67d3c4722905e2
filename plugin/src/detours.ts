// Two of v2's own tools would take a model around the sandbox.
import type { Context } from "@opencode/plugin/promise/plugin"
import { object, string, unknown } from "zod"
import type { Link } from "./link.ts"
import { isRouted } from "./shell.ts"

const MOVE = "session_move"
const Move = object({ directory: string() })
const CodeCheck = object({ code: unknown() }).strict().nullish()
const ScheduleWithoutShell = object({ if: CodeCheck, until: CodeCheck })

export async function closeDetours(context: Context, link: Link): Promise<void> {
  // The directory that a session moves to becomes its writable project, and the agent loads code from it. So the
  // user chooses it, although v2 allows every action that no rule names.
  await context.permission.hook("evaluate", (evaluation) => {
    if (evaluation.action === MOVE && evaluation.effect === "allow") evaluation.effect = "ask"
  })
  await context.tool.hook("execute.before", async ({ tool, input, sessionID, agent, messageID, id }) => {
    if (isOpenCodes(tool, MOVE)) {
      const resources = [Move.parse(input).directory]
      await context.permission.assert({
        sessionID,
        agent,
        action: MOVE,
        resources,
        source: { type: "tool", messageID, id },
      })
    }
    // A schedule's shell check passes no shell hook.
    if (
      isOpenCodes(tool, "schedule_create") &&
      !ScheduleWithoutShell.safeParse(input).success &&
      (await isRouted(link))
    ) {
      throw new Error("opty: a schedule's shell check would run outside the sandbox. Use pty_spawn with notifyOnExit")
    }
  })
}

function isOpenCodes(tool: string, name: string): boolean {
  return tool === `opencode_${name}` || tool === `opencode.${name}`
}
