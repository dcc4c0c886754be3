// Who is signed in, and what the page keeps for them.

import { Commands } from "./commands.js";
import { assignHue, typedById } from "./dom.js";
import { Api, ApiError } from "./shared/api.js";
import { Saved } from "./shared/saved.js";

/** The name under which the server records an operator who has given none. */
const DEFAULT_NAME = "operator";

const signIns = new Saved("sign-in");

/** Returns the token that this tab has signed in with, which may be none. */
export function savedToken() {
  return signIns.get("token") ?? "";
}

export function forgetToken() {
  signIns.set("token", "");
}

/**
 * Signs in, and throws unless the server knows the sender as an operator.
 * @param {string} token It is empty where the application has a sign-in of its own.
 */
export async function openSession(token) {
  const api = new Api(token);
  /** @type {Me} */
  const me = await api.json("me");
  if (me.role !== "operator") {
    const message = `this page is for operators, and that is the sign-in of the role "${me.role}"`;
    throw new ApiError({ code: "forbidden", message, hint: "use an operator's token" });
  }

  const [team, graph] = await Promise.all([api.json("team"), api.json("team/graph")]);
  signIns.set("token", token);
  return new Session(api, me, { ...team, ...graph });
}

export class Session {
  api;
  me;
  team;
  /** The operator's drafts and commands. They outlast a sign-in that expires. */
  saved;
  commands;

  /**
   * @param {Api} api
   * @param {Me} me
   * @param {Team} team
   */
  constructor(api, me, team) {
    this.api = api;
    this.me = me;
    this.team = team;
    this.saved = new Saved("desk", location.pathname, me.user ?? "");
    this.commands = new Commands(api, this.saved);

    // Hues are assigned in the team's order, so that they are the same on every visit.
    for (const agent of team.agents) assignHue(agent.id);
  }

  /** Returns the name that the operator's commands are recorded under. */
  name() {
    return this.me.user ?? (typedById("name", HTMLInputElement).value.trim() || DEFAULT_NAME);
  }

  /** Loads the team again, since the server may have been given another. */
  async refreshTeam() {
    const team = await this.api.json("team");
    const hasChanged = JSON.stringify(team.agents) !== JSON.stringify(this.team.agents);
    const { nodes } = hasChanged ? await this.api.json("team/graph") : this.team;
    this.team = { ...team, nodes };
  }

  close() {
    this.commands.outbox.close();
  }
}
