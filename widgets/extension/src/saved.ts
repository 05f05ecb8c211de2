/**
 * Keeps the widgets' saved copies and settings in the notebook's file, also after the page was
 * reloaded or closed. The kernel's half is fairbench_widgets/saved_copy.py.
 */

import { ICodeCellModel } from '@jupyterlab/cells';
import { NotebookPanel } from '@jupyterlab/notebook';
import { KernelMessage } from '@jupyterlab/services';

const KEY = 'fairbench'; // in an output's and a cell's metadata, and the name of the comm

/** What the kernel says of a copy. `slot` tells apart the widgets that one `cell` has made. */
interface Tag {
  id: string;
  version: number;
  cell: string | null;
  slot: string;
  first: string;
  settings: object | null;
  lasting: boolean;
}

type Content = KernelMessage.IDisplayDataMsg['content'];

const tagOf = (output: { metadata: any }): Tag | undefined => output.metadata?.[KEY];

export function keepCopies(panel: NotebookPanel): void {
  const session = panel.sessionContext;
  /** The last copy with a result in each slot, for as long as its cell's code stays the same. */
  const lasting = new Map<string, { source?: string; data: any }>();

  const cells = () =>
    [...(panel.model?.cells ?? [])].filter(cell => cell.type === 'code') as ICodeCellModel[];
  const cellOf = (tag: Tag) => cells().find(cell => cell.id === tag.cell);
  const sourceOf = (tag: Tag) => cellOf(tag)?.sharedModel.getSource();
  const slotOf = (tag: Tag) => `${tag.cell} ${tag.slot} ${tag.first}`;
  const tell = (data: object) => void session.session?.kernel?.createComm(KEY).open(data as any);

  function* copies() {
    for (const cell of cells()) {
      for (let index = 0; index < cell.outputs.length; index++) {
        const output = cell.outputs.get(index);
        const tag = tagOf(output);
        if (tag) {
          yield { cell, index, output, tag };
        }
      }
    }
  }

  function note(tag: Tag, data: object): void {
    if (tag.lasting) {
      lasting.set(slotOf(tag), { source: sourceOf(tag), data });
    } else {
      lasting.delete(slotOf(tag));
    }
  }

  function handOver(tag: Tag): void {
    const earlier = lasting.get(slotOf(tag));
    if (earlier && !tag.lasting && earlier.source === sourceOf(tag)) {
      tell({ id: tag.id, html: earlier.data['text/html'], text: earlier.data['text/plain'] });
    }
  }

  function update(tag: Tag, { data, metadata }: Content): void {
    const shown = [...copies()].filter(copy => copy.tag.id === tag.id);
    for (const { cell, index } of shown.filter(copy => copy.tag.version < tag.version)) {
      cell.outputs.set(index, { output_type: 'display_data', data, metadata });
    }
    // A widget whose cell has been run again is out of view, and has no say.
    if (shown.length) {
      note(tag, data);
      const { first, settings } = tag;
      const cell = cellOf(tag);
      if (settings && cell) {
        cell.setMetadata(KEY, { ...cell.getMetadata(KEY), [tag.slot]: { first, settings } });
      }
    }
  }

  function askForAll(): void {
    if (session.session?.kernel?.connectionStatus === 'connected' && !copies().next().done) {
      tell({});
    }
  }

  session.iopubMessage.connect((_, message) => {
    const content = message.content as Content;
    const tag = tagOf(content);
    if (tag && KernelMessage.isUpdateDisplayDataMsg(message)) {
      update(tag, content);
    } else if (tag && KernelMessage.isDisplayDataMsg(message)) {
      handOver(tag);
    }
  });

  void panel.context.ready.then(async () => {
    // A widget shows HTML unchecked, so a copy from somebody else's notebook never reaches one.
    for (const { output, tag } of copies()) {
      if (output.trusted) {
        note(tag, output.data);
      }
    }
    await session.ready;
    session.connectionStatusChanged.connect(askForAll);
    askForAll();
  });
}
