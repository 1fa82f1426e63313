// The two builds of web/cpu, deflated and in base64. scripts/embed.ts makes this module when the package is built.

/** The build that uses relaxed SIMD. */
export const RELAXED: string;
/** The JSON of the steps that turn it into the build for plain SIMD. */
export const TO_PLAIN: string;
