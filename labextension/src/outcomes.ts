/** How the outcome of an entry in the audit log is coloured, in the panel and in the view. */

const TONES: Record<string, 'good' | 'quiet' | 'busy' | 'warn'> = {
  ok: 'good',
  installed: 'good',
  connected: 'good',
  copied: 'good',
  approved: 'quiet',
  shown: 'quiet',
  linked: 'quiet',
  stopped: 'quiet',
  pending: 'busy',
  needs_approval: 'warn',
  unknown: 'warn',
  unanswered: 'warn',
  unfinished: 'warn',
};

export const toneOf = (outcome: string) => TONES[outcome] ?? 'bad';
