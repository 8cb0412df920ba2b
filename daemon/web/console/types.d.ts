// What the console reads of config/openapi.json, and its own shared types.

type Child = Node | string | number | null | undefined | false | Child[];
type Tone = "good" | "bad" | "warn" | "busy" | "idle";
type Role = "viewer" | "submitter" | "approver" | "admin";
type Action = "approve" | "reject" | "rollback" | "retry";

interface Route {
  page: string;
  id: string;
  query: URLSearchParams;
}
/** Fetches what a page shows, and builds it. It runs again after every change. */
type View = (route: Route) => Promise<Child>;

interface Session {
  name: string;
  roles: Record<string, Role>;
  csrf: string | null;
  version: string;
}
interface Project {
  name: string;
  branch: string;
  role: Role;
  paused: boolean;
  paused_by: string | null;
  waiting: number;
}
interface Alert {
  kind: string;
  subject: string;
  text: string;
}
interface Link {
  number: number;
  url?: string | null;
  title?: string;
}
interface Usage {
  cpu_seconds: number;
  peak_memory: number;
  disk_bytes: number;
  network_bytes: number;
}
interface Stage {
  name: string;
  type: string;
  state: string;
}

interface Staleness {
  commits_behind: number | null;
  age_seconds: number | null;
  overlap: string[];
  environment_changed: boolean;
  stale: boolean;
}

interface Incident {
  id: number;
  project: string;
  ref: string;
  sha: string;
  source: string;
  state: string;
  stage: string | null;
  reason: string;
  created: string;
  updated: string;
  fixer: string | null;
  digest: string | null;
  flags: string[];
  files: string[];
  staleness: Staleness;
  usage: Usage | null;
  cost: { tokens: number; micros: number; turns: number } | null;
  pull?: Link | null;
  issue?: Link | null;
  parent?: number | null;
  group?: number | null;
}

interface Queued extends Incident {
  next: string;
  pipeline: Stage[];
}

interface Candidate {
  fixer: string;
  verdict: string;
  reason: string;
  flags: string[];
  flag_reasons: { flag: string; file: string | null; reason: string }[];
  files: string[];
  digest: string | null;
  added: number;
  removed: number;
  rank: number | null;
  round: number | null;
  started_msec: number | null;
  duration_msec: number | null;
  promotion: string | null;
  patch: string;
}

interface Submission {
  candidate: string;
  profile: string | null;
  person: string;
  title: string;
  verdict: string | null;
  reason: string;
}

interface Details extends Queued {
  submissions: Submission[];
  candidates: Candidate[];
  excerpt: string | null;
  failed_check: string | null;
  failed_tests: string[];
  known_failures: string[];
  culprit: { commit?: string | null; subject?: string; author?: string; diff?: string; reason?: string } | null;
  drift: boolean;
  drifted: { ecosystem: string; name: string }[];
  staleness_history: (Staleness & { time: string; gate: string })[];
  events: { time: string; text: string }[];
  advice: { command: string; purpose: string }[];
  alerts: Alert[];
  transcripts: string[];
  actions: Action[];
  pushes?: { sha: string; kind: string; branch: string; undone: boolean; pull: Link | null; ci: string | null }[];
}

interface Checks {
  before: { name: string; result: string }[];
  gates: { time: string; stage: string; target: string; fixer: string; state: string; reason: string }[];
}

interface Target {
  project: string;
  stage: string;
  type: string;
  target: string;
  busy: number | null;
  waiting: number[];
  live: { incident: number; fixer: string; digest: string; commit: string; time: string; doubt: string | null } | null;
  hold: { incident: number; time: string; stuck: boolean } | null;
}

interface Sandbox {
  name: string;
  project: string | null;
  commit: string | null;
  created: string;
  running: boolean;
  seconds_left: number | null;
  limits: { memory: number | null; disk: number | null };
  usage: Usage;
  runtime: string;
}

interface AuditEntry {
  id: number;
  time: string;
  actor: string;
  via: string;
  action: string;
  project: string | null;
  incident: number | null;
  stage: string | null;
  digest: string | null;
  detail: string;
}

type Outcomes = Record<string, number>;

interface NightReport {
  since: string;
  until: string;
  counts: Record<string, number>;
  outcomes: Outcomes;
  alerts: Alert[];
  by_project: { project: string; outcomes: Outcomes }[];
  by_hour: { time: string; outcomes: Outcomes }[];
  fixers: { fixer: string; tried: number; passed: number; won: number }[];
  cost: { tokens: number; micros: number };
  usage: Usage;
  unfixed: Incident[];
  rolled_back: Incident[];
}
