import './main.css';

document.body.textContent = 'beanpost';
