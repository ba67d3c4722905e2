import type { Plugin } from "@opencode/plugin/promise/plugin"
import type { PluginModule } from "@opencode-ai/plugin"
import { server } from "./v1.ts"
import { setup } from "./v2.ts"

export default { id: "opty", setup, server } satisfies Plugin & PluginModule
