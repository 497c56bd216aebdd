import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/controls.css';
import './styles/layout.css';
import './styles/content.css';
import './styles/flow.css';
import { render } from 'preact';
import { App } from './app.js';

render(<App />, document.body);
