// Finds the files that hold a model's weights, among those that were given. No other file is read.

import { baseName, folderOf, type Given } from "./intake.js";

/** How protobuf spells an entry with the key "location", up to the length of its value. */
const LOCATION_ENTRY = new TextEncoder().encode("\x0a\x08location\x12");

/**
 * The paths that a model names, in their plainest spelling, as the compiler asks for them.
 * It searches rather than parses: a false match only offers the compiler a file that it does not open.
 */
export function dataLocations(onnx: Uint8Array) {
  const locations = new Set<string>();
  for (let at = onnx.indexOf(LOCATION_ENTRY[0]); at >= 0; at = onnx.indexOf(LOCATION_ENTRY[0], at + 1)) {
    if (!LOCATION_ENTRY.every((byte, offset) => onnx[at + offset] == byte)) continue;
    let start = at + LOCATION_ENTRY.length;
    // A varint, of which two bytes are enough for any path.
    let length = onnx[start++];
    if (length >= 128) length += 128 * (onnx[start++] - 1);
    const parts = new TextDecoder().decode(onnx.subarray(start, start + length)).split("/");
    locations.add(parts.filter((part) => part != "" && part != ".").join("/"));
  }
  return [...locations];
}

/** The file for each location that has one. Of several, the one that was given last counts. */
export function findData(model: Given, locations: string[], given: Given[]) {
  return locations.flatMap((location) => {
    const paths = [folderOf(model.path) + location, location];
    // A file that is chosen by itself has lost its subfolder, so its name must do, if that is enough to tell.
    const namesakes = locations.filter((other) => baseName(other) == baseName(location));
    if (namesakes.length == 1) paths.push(baseName(location));
    const found = given.findLast(({ path }) => paths.includes(path));
    return found ? { location, file: found.file } : [];
  });
}
