import { array, boolean, number, string, type ZodType } from "zod"
import tools from "../../internal/agent/tools/tools.json" with { type: "json" }

interface Parameter {
  readonly type: string
  readonly description: string
  readonly minimum?: number
  readonly maximum?: number
}

interface Definition {
  readonly name: string
  readonly description: string
  readonly inputSchema: {
    readonly properties: Readonly<Record<string, Parameter | undefined>>
    readonly required?: readonly string[]
  }
}

export const definitions: readonly Definition[] = tools

/** Translates a tool's JSON Schema for v1, which would make every parameter of that required. */
export function zodShape({ inputSchema }: Definition): Record<string, ZodType> {
  const shape: Record<string, ZodType> = {}
  for (const [name, parameter] of Object.entries(inputSchema.properties)) {
    if (!parameter) continue
    const type = zodType(parameter)
    shape[name] = (inputSchema.required?.includes(name) ? type : type.optional()).describe(parameter.description)
  }
  return shape
}

function zodType({ type, minimum, maximum }: Parameter): ZodType {
  if (type === "string") return string()
  if (type === "boolean") return boolean()
  if (type === "array") return array(string())
  const numeric = type === "integer" ? number().int() : number()
  const bounded = minimum === undefined ? numeric : numeric.min(minimum)
  return maximum === undefined ? bounded : bounded.max(maximum)
}
