// The files that a visitor chooses or drops, folders included.

import { byId } from "../shared/dom.js";

export interface Given {
  /** It starts with the folder that was given, or is a bare name. */
  path: string;
  file: File;
}

export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1);
export const folderOf = (path: string) => path.slice(0, path.lastIndexOf("/") + 1);
export const toGiven = (file: File): Given => ({ path: file.webkitRelativePath || file.name, file });

/** What cannot be opened is left out, so that one broken link does not spoil a folder. */
const filesUnder = (entry: FileSystemEntry) => list(entry).catch(() => []);

async function list(entry: FileSystemEntry): Promise<Given[]> {
  if (entry.isFile) {
    const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
    return [{ path: entry.fullPath.slice(1), file }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: Given[] = [];
  for (;;) {
    // A folder's entries come in batches.
    const batch = await new Promise<FileSystemEntry[]>((resolve, reject) => reader.readEntries(resolve, reject));
    if (batch.length == 0) return found;
    found.push(...(await Promise.all(batch.map(filesUnder))).flat());
  }
}

/** The items can be read only during the event, so this takes hold of them before it waits. */
async function droppedFiles({ items }: DataTransfer) {
  const lists = [...items]
    .filter(({ kind }) => kind == "file")
    .map(async (item) => {
      const entry = item.webkitGetAsEntry();
      return entry ? filesUnder(entry) : [toGiven(item.getAsFile()!)];
    });
  return (await Promise.all(lists)).flat();
}

/** Calls `take` at once for each choice or drop, since a folder may take a while to list. */
export function onFiles(take: (files: Promise<Given[]>) => void) {
  for (const id of ["files", "folder"]) {
    const picker = byId<HTMLInputElement>(id);
    byId(`choose-${id}`).addEventListener("click", () => picker.click());
    picker.addEventListener("change", () => {
      take(Promise.resolve([...picker.files!].map(toGiven)));
      // So that choosing the same file again, after exporting it anew, counts as a change.
      picker.value = "";
    });
  }

  // The whole window takes drops, or a near miss would leave the page for the file.
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
  const highlight = (isOn: boolean) => byId("drop").classList.toggle("over", isOn);
  addEventListener("dragleave", () => highlight(false));
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(true);
  });
  addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(false);
    take(droppedFiles(event.dataTransfer!));
  });
}
