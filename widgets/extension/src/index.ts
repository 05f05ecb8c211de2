/**
 * Launcher cards, and "Audit fairness" in the file browser. What the cards are and how a copy is
 * made is left to fairbench_widgets/server.py, so that a new notebook needs no new build.
 */

import { JupyterFrontEnd, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { Notification, showErrorMessage } from '@jupyterlab/apputils';
import { URLExt } from '@jupyterlab/coreutils';
import { IFileBrowserFactory } from '@jupyterlab/filebrowser';
import { ILauncher } from '@jupyterlab/launcher';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { ServerConnection } from '@jupyterlab/services';
import { LabIcon } from '@jupyterlab/ui-components';

import { keepCopies } from './saved';

interface Card {
  notebook: string;
  label: string;
  caption: string;
  section: string;
  icon: string;
}

interface Offer {
  cards: Card[];
  audit: { suffixes: string[]; icon: string };
}

/** JupyterLab gives Notebook the rank 0 and Console 20. */
const SECTION_RANK = 10;
/** After that, a notebook of the same name may be another one. */
const FORM_WAITS_MS = 5 * 60 * 1000;

/** GET our route, or POST to it when there is a body. */
async function ask<T>(app: JupyterFrontEnd, body?: object): Promise<T> {
  const settings = app.serviceManager.serverSettings;
  const url = URLExt.join(settings.baseUrl, 'fairbench/notebooks');
  const init = body ? { method: 'POST', body: JSON.stringify(body) } : {};
  const response = await ServerConnection.makeRequest(url, init, settings).catch(() => {
    throw new Error('The Jupyter server does not answer. Check that it is still running.');
  });
  if (!response.ok) {
    throw await ServerConnection.ResponseError.create(response);
  }
  return response.json();
}

/** Have a copy made in a folder or beside a table, and open it. A launcher gives way to the result. */
async function openCopy(
  app: JupyterFrontEnd,
  place: string,
  request: (localPath: string) => object,
  isForm = false
): Promise<unknown> {
  const { contents } = app.serviceManager;
  try {
    // Real-time collaboration shows the server's own files as the drive RTC.
    const drive = contents.driveName(place);
    if (drive && drive !== 'RTC') {
      throw new Error(`Kernels cannot read the drive ${drive}. Go to a folder of the server.`);
    }
    const { path } = await ask<{ path: string }>(app, request(contents.localPath(place)));
    void app.commands.execute('filebrowser:refresh');
    const copy = drive ? `${drive}:${path}` : path;
    if (isForm) {
      localStorage.setItem(formKey(app, copy), String(Date.now()));
    }
    return await app.commands.execute('docmanager:open', { path: copy, factory: 'Notebook' });
  } catch (error) {
    void showErrorMessage('The notebook could not be opened', (error as Error).message);
  }
}

/**
 * The audit notebook is a form, which needs its cells run. Notebook 7 opens it in another browser
 * tab, so the menu entry leaves word in localStorage. A mark in the notebook itself would let any
 * notebook run its code on opening.
 */
function formKey(app: JupyterFrontEnd, path: string): string {
  return `fairbench:form:${app.serviceManager.serverSettings.baseUrl}${path}`;
}

async function showForm(app: JupyterFrontEnd, notebook: NotebookPanel): Promise<void> {
  // Notebook 7's file browser makes a panel too, which it disposes of before it is ready.
  await Promise.all([notebook.revealed, notebook.sessionContext.ready]);
  if (notebook.isDisposed) {
    return;
  }
  const key = formKey(app, notebook.context.path);
  const madeAt = Number(localStorage.getItem(key));
  localStorage.removeItem(key);
  if (Date.now() - madeAt < FORM_WAITS_MS) {
    await notebook.sessionContext.session?.kernel?.info;
    await NotebookActions.runAll(notebook.content, notebook.sessionContext);
  }
}

function addCards(app: JupyterFrontEnd, launcher: ILauncher, cards: Card[]): void {
  const sections = [...new Set(cards.map(card => card.section))];
  cards.forEach(({ notebook, label, caption, section, icon }, rank) => {
    const command = `fairbench:open:${notebook}`;
    app.commands.addCommand(command, {
      label,
      caption,
      icon: new LabIcon({ name: `fairbench:${notebook}`, svgstr: icon }),
      execute: ({ cwd }) => openCopy(app, String(cwd ?? ''), folder => ({ notebook, folder }))
    });
    const categoryRank = SECTION_RANK + sections.indexOf(section) / sections.length;
    launcher.add({ command, category: section, rank, categoryRank });
  });
}

function addMenuEntry(app: JupyterFrontEnd, browsers: IFileBrowserFactory, audit: Offer['audit']) {
  // By name, because JupyterLab has no file types for .csv.gz, Excel or Parquet.
  const selectedTable = () => {
    const [item, ...others] = browsers.tracker.currentWidget?.selectedItems() ?? [];
    const isTable = audit.suffixes.some(suffix => item?.name.toLowerCase().endsWith(suffix));
    return isTable && !others.length ? item.path : undefined;
  };
  const command = 'fairbench:audit';
  app.commands.addCommand(command, {
    label: 'Audit fairness',
    caption: 'Open the audit notebook on this table',
    icon: new LabIcon({ name: command, svgstr: audit.icon }).bindprops({ stylesheet: 'menuItem' }),
    isVisible: () => selectedTable() !== undefined,
    execute: async () => {
      const path = selectedTable();
      if (path) {
        await openCopy(app, path, table => ({ table }), true);
      }
    }
  });
  app.contextMenu.addItem({ command, selector: '.jp-DirListing-item[data-isdir="false"]', rank: 3 });
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: 'fairbench-lab:plugin',
  description: "Opens copies of fairbench's notebooks from the launcher and the file browser.",
  autoStart: true,
  optional: [ILauncher, IFileBrowserFactory],
  activate: (app, launcher: ILauncher | null, browsers: IFileBrowserFactory | null) => {
    void ask<Offer>(app).then(
      ({ cards, audit }) => {
        if (launcher) {
          addCards(app, launcher, cards);
        }
        if (browsers) {
          addMenuEntry(app, browsers, audit);
        }
      },
      error => {
        // The route is missing when fairbench was installed while this server ran.
        const remedy = error.response?.status === 404 ? 'Restart JupyterLab.' : error.message;
        Notification.warning(`fairbench's launcher cards could not be loaded. ${remedy}`, {
          autoClose: 10000
        });
      }
    );
  }
};

const savedCopies: JupyterFrontEndPlugin<void> = {
  id: 'fairbench-lab:saved-copies',
  description: "Keeps the results and settings of fairbench's widgets in the notebook.",
  autoStart: true,
  requires: [INotebookTracker],
  activate: (_, notebooks: INotebookTracker) => {
    notebooks.forEach(keepCopies);
    notebooks.widgetAdded.connect((_, notebook) => keepCopies(notebook));
  }
};

const forms: JupyterFrontEndPlugin<void> = {
  id: 'fairbench-lab:forms',
  description: 'Runs the notebook that "Audit fairness" has just made.',
  autoStart: true,
  requires: [INotebookTracker],
  activate: (app, notebooks: INotebookTracker) => {
    notebooks.forEach(notebook => void showForm(app, notebook));
    notebooks.widgetAdded.connect((_, notebook) => void showForm(app, notebook));
  }
};

export default [plugin, savedCopies, forms];
