<?xml version='1.0' encoding='utf-8'?>
<TS version="2.1" language="zh_Hans">
  <context>
    <name>RSDetector</name>
    <message>
      <source> min</source>
      <translation> 分钟</translation>
    </message>
    <message>
      <source>%1 to %2</source>
      <translation>%1 至 %2</translation>
    </message>
    <message>
      <source>%1 to %2 per hectare</source>
      <translation>每公顷 %1 至 %2</translation>
    </message>
    <message>
      <source>, about {0:.0f} px across</source>
      <translation>，约 {0:.0f} 像素宽</translation>
    </message>
    <message>
      <source>95% interval, from {0} random cells.</source>
      <translation>95% 置信区间，基于 {0} 个随机网格。</translation>
    </message>
    <message>
      <source>A folder of images</source>
      <translation>影像文件夹</translation>
    </message>
    <message>
      <source>A folder of images…</source>
      <translation>影像文件夹…</translation>
    </message>
    <message>
      <source>A labelled folder</source>
      <translation>已标注的文件夹</translation>
    </message>
    <message>
      <source>A labelled folder cannot be used as examples. Give images and labels.</source>
      <translation>已标注的文件夹不能用作示例。请提供影像和标注。</translation>
    </message>
    <message>
      <source>A labelled folder holds its own images and labels. Leave those two empty.</source>
      <translation>已标注的文件夹自带影像和标注。请将这两项留空。</translation>
    </message>
    <message>
      <source>A network is training in the background.</source>
      <translation>正在后台训练网络。</translation>
    </message>
    <message>
      <source>A pretrained timm model, which is downloaded. Empty: the published network.</source>
      <translation>预训练的 timm 模型，需要下载。留空则使用论文中的原始网络。</translation>
    </message>
    <message>
      <source>A review or a layer of labels</source>
      <translation>一次审核或一个标注图层</translation>
    </message>
    <message>
      <source>A selection, a filtered layer or one with unsaved edits is counted as it is, with no estimate.</source>
      <translation>所选要素、已过滤的图层或有未保存编辑的图层将按现状计数，不提供估计值。</translation>
    </message>
    <message>
      <source>About {0:,} more for ±{1:.0%}.</source>
      <translation>再核查约 {0:,} 个可达到 ±{1:.0%}。</translation>
    </message>
    <message>
      <source>About {0} on {1}.</source>
      <translation>在 {1} 上约需 {0}。</translation>
    </message>
    <message>
      <source>Accept (A)</source>
      <translation>接受 (A)</translation>
    </message>
    <message>
      <source>Accurate: a larger network, for an hour or a GPU</source>
      <translation>精确：更大的网络，需要一小时或 GPU</translation>
    </message>
    <message>
      <source>Add PyTorch…</source>
      <translation>添加 PyTorch…</translation>
    </message>
    <message>
      <source>Add a layer of boxes or points to the project.</source>
      <translation>请向工程添加一个由框或点组成的图层。</translation>
    </message>
    <message>
      <source>Add an image to the project to begin.</source>
      <translation>请先向工程添加一幅影像。</translation>
    </message>
    <message>
      <source>Add an image to the project, or choose a folder of images.</source>
      <translation>请向工程添加影像，或选择一个影像文件夹。</translation>
    </message>
    <message>
      <source>Add result files…</source>
      <translation>添加结果文件…</translation>
    </message>
    <message>
      <source>Add the missing file to the folder of wheels.</source>
      <translation>请把缺少的文件放入 wheel 文件夹。</translation>
    </message>
    <message>
      <source>Advanced</source>
      <translation>高级</translation>
    </message>
    <message>
      <source>All</source>
      <translation>全部</translation>
    </message>
    <message>
      <source>All classes: {0}</source>
      <translation>全部类别：{0}</translation>
    </message>
    <message>
      <source>An object that is found as several classes keeps the most confident.</source>
      <translation>被识别为多个类别的目标只保留置信度最高的类别。</translation>
    </message>
    <message>
      <source>Apply the corrections of the review</source>
      <translation>应用审核中的修正</translation>
    </message>
    <message>
      <source>Architecture</source>
      <translation>网络结构</translation>
    </message>
    <message>
      <source>Area</source>
      <translation>区域</translation>
    </message>
    <message>
      <source>Area error</source>
      <translation>面积误差</translation>
    </message>
    <message>
      <source>Area in which every object is labelled</source>
      <translation>所有目标均已标注的区域</translation>
    </message>
    <message>
      <source>Automatic</source>
      <translation>自动</translation>
    </message>
    <message>
      <source>Averages several flipped and shifted views of each tile, for a steadier result.</source>
      <translation>对每个瓦片的多个翻转和平移视图取平均，使结果更稳定。</translation>
    </message>
    <message>
      <source>Back</source>
      <translation>后退</translation>
    </message>
    <message>
      <source>Back to marking objects</source>
      <translation>返回标注目标</translation>
    </message>
    <message>
      <source>Backbone</source>
      <translation>骨干网络</translation>
    </message>
    <message>
      <source>Backbone (a pretrained timm model)</source>
      <translation>骨干网络（timm 预训练模型）</translation>
    </message>
    <message>
      <source>Bands</source>
      <translation>波段</translation>
    </message>
    <message>
      <source>Bands, as in 3,2,1</source>
      <translation>波段，例如 3,2,1</translation>
    </message>
    <message>
      <source>Best F1 so far</source>
      <translation>目前最佳 F1</translation>
    </message>
    <message>
      <source>Boxes</source>
      <translation>水平框</translation>
    </message>
    <message>
      <source>Boxes in which no outline was found: {0:,}. They stay boxes, and have no area.</source>
      <translation>未找到轮廓的框：{0:,}。它们保留为框，且没有面积。</translation>
    </message>
    <message>
      <source>Boxes or points</source>
      <translation>框或点</translation>
    </message>
    <message>
      <source>Boxes that were not outlined yet: {0:,}. To outline one, select it in Review and press A.</source>
      <translation>尚未生成轮廓的框：{0:,} 个。如需生成轮廓，请在“审核”中选中该框并按 A。</translation>
    </message>
    <message>
      <source>Cancel</source>
      <translation>取消</translation>
    </message>
    <message>
      <source>Cancelled.</source>
      <translation>已取消。</translation>
    </message>
    <message>
      <source>Cannot list the models.</source>
      <translation>无法列出模型。</translation>
    </message>
    <message>
      <source>Cannot start {0}: {1}.</source>
      <translation>无法启动 {0}：{1}。</translation>
    </message>
    <message>
      <source>Cannot write {0}: {1}.</source>
      <translation>无法写入 {0}：{1}。</translation>
    </message>
    <message>
      <source>Cell done (D)</source>
      <translation>本格完成 (D)</translation>
    </message>
    <message>
      <source>Cell size</source>
      <translation>网格大小</translation>
    </message>
    <message>
      <source>Cells done: {0:,} ({1:.0%} of the area)</source>
      <translation>已完成 {0:,} 格（占面积的 {1:.0%}）</translation>
    </message>
    <message>
      <source>Centre points</source>
      <translation>中心点</translation>
    </message>
    <message>
      <source>Changes</source>
      <translation>变化</translation>
    </message>
    <message>
      <source>Changes by zone</source>
      <translation>各分区的变化</translation>
    </message>
    <message>
      <source>Check cell by cell</source>
      <translation>逐格检查</translation>
    </message>
    <message>
      <source>Check randomly drawn cells, to estimate the true count with a 95% interval.</source>
      <translation>核查随机抽取的网格，以估计真实数量及其 95% 置信区间。</translation>
    </message>
    <message>
      <source>Check the connection. A proxy goes in Settings &gt; Options &gt; Network, and a private certificate authority in Settings &gt; Options &gt; Authentication. With no network, use a folder of wheels.</source>
      <translation>请检查网络连接。代理在“设置 &gt; 选项 &gt; 网络”中配置，私有证书颁发机构在“设置 &gt; 选项 &gt; 认证”中配置。没有网络时，请使用 wheel 文件夹。</translation>
    </message>
    <message>
      <source>Check the count</source>
      <translation>核查计数</translation>
    </message>
    <message>
      <source>Checked areas</source>
      <translation>已核查区域</translation>
    </message>
    <message>
      <source>Checking…</source>
      <translation>正在检查…</translation>
    </message>
    <message>
      <source>Choose a layer of labels.</source>
      <translation>请选择标注图层。</translation>
    </message>
    <message>
      <source>Choose a model.</source>
      <translation>请选择模型。</translation>
    </message>
    <message>
      <source>Choose a polygon layer as the area.</source>
      <translation>请选择一个多边形图层作为区域。</translation>
    </message>
    <message>
      <source>Choose an image: a raster layer that QGIS can open.</source>
      <translation>请选择影像：一个 QGIS 能打开的栅格图层。</translation>
    </message>
    <message>
      <source>Choose an output file.</source>
      <translation>请选择输出文件。</translation>
    </message>
    <message>
      <source>Choose layers or a folder of images, not both.</source>
      <translation>请选择图层或影像文件夹，不要同时选择。</translation>
    </message>
    <message>
      <source>Choose the detections to correct, and press Start.</source>
      <translation>请选择要修正的检测结果，然后点击“开始”。</translation>
    </message>
    <message>
      <source>Choosing the cells…</source>
      <translation>正在选格…</translation>
    </message>
    <message>
      <source>Class</source>
      <translation>类别</translation>
    </message>
    <message>
      <source>Class field</source>
      <translation>类别字段</translation>
    </message>
    <message>
      <source>Classes</source>
      <translation>类别</translation>
    </message>
    <message>
      <source>Classes to keep, as in car,bus</source>
      <translation>要保留的类别，例如 car,bus</translation>
    </message>
    <message>
      <source>Clear selection</source>
      <translation>清除选择</translation>
    </message>
    <message>
      <source>Click a vertex, and then its new place. Click the middle of a side to add a vertex, and press Delete to remove one. Each change is saved at once. Press V when the outline is right.</source>
      <translation>点击一个顶点，再点击它的新位置。点击边的中点可添加顶点，按 Delete 可删除顶点。每次修改都会立即保存。轮廓正确后请按 V。</translation>
    </message>
    <message>
      <source>Click an empty place to add a missed object.</source>
      <translation>点击空白处以添加漏检的目标。</translation>
    </message>
    <message>
      <source>Click an object to accept, reject, move or resize it. Hold Shift to select several.</source>
      <translation>点击目标即可接受、拒绝、移动或调整大小。按住 Shift 可多选。</translation>
    </message>
    <message>
      <source>Click the corners of an object, and right-click to finish. Backspace removes the last corner. Press P to go back to boxes and selecting.</source>
      <translation>依次点击目标的角点，右键结束。按 Backspace 删除上一个角点。按 P 返回画框和选择。</translation>
    </message>
    <message>
      <source>Close</source>
      <translation>关闭</translation>
    </message>
    <message>
      <source>Compare dates</source>
      <translation>比较两期影像</translation>
    </message>
    <message>
      <source>Confidence</source>
      <translation>置信度</translation>
    </message>
    <message>
      <source>Copy as command</source>
      <translation>复制为命令</translation>
    </message>
    <message>
      <source>Copy diagnostics</source>
      <translation>复制诊断信息</translation>
    </message>
    <message>
      <source>Correct every object in the cell, add those that are missing, and press Cell done.</source>
      <translation>请更正网格内的每个目标，补上遗漏的目标，然后按“本格完成”。</translation>
    </message>
    <message>
      <source>Correct every object that touches the dashed cell. Then press D, which accepts the rest.</source>
      <translation>请修正与虚线格相交的每个目标，然后按 D 接受其余目标。</translation>
    </message>
    <message>
      <source>Correct the selected outline with QGIS's Vertex Tool.</source>
      <translation>用 QGIS 的顶点工具修正所选轮廓。</translation>
    </message>
    <message>
      <source>Count</source>
      <translation>计数</translation>
    </message>
    <message>
      <source>Count objects in zones</source>
      <translation>按分区统计目标</translation>
    </message>
    <message>
      <source>Counts</source>
      <translation>统计结果</translation>
    </message>
    <message>
      <source>Ctrl+click beside the outline to add a part, or inside it to remove one.</source>
      <translation>按住 Ctrl 点击轮廓旁边可添加一部分，点击轮廓内部可去除一部分。</translation>
    </message>
    <message>
      <source>Current view</source>
      <translation>当前视图</translation>
    </message>
    <message>
      <source>Delete the model {0} and its report? This cannot be undone.</source>
      <translation>删除模型 {0} 及其报告？此操作无法撤销。</translation>
    </message>
    <message>
      <source>Delete…</source>
      <translation>删除…</translation>
    </message>
    <message>
      <source>Detect objects</source>
      <translation>检测目标</translation>
    </message>
    <message>
      <source>Detect with this model</source>
      <translation>用此模型检测</translation>
    </message>
    <message>
      <source>Detections</source>
      <translation>检测结果</translation>
    </message>
    <message>
      <source>Device</source>
      <translation>设备</translation>
    </message>
    <message>
      <source>Different dates</source>
      <translation>不同日期</translation>
    </message>
    <message>
      <source>Download</source>
      <translation>下载</translation>
    </message>
    <message>
      <source>Download SAM 2.1 tiny if it is missing (156 MB from huggingface.co)</source>
      <translation>缺少 SAM 2.1 tiny 时下载（从 huggingface.co 下载 156 MB）</translation>
    </message>
    <message>
      <source>Download: about {0:,} MB. On disk: about {1:,} MB.</source>
      <translation>下载量：约 {0:,} MB。占用磁盘：约 {1:,} MB。</translation>
    </message>
    <message>
      <source>Downloaded {0:.0f} of {1:.0f} MB</source>
      <translation>已下载 {0:.0f} MB，共 {1:.0f} MB</translation>
    </message>
    <message>
      <source>Drag to add a missed object.</source>
      <translation>拖动可添加漏检的目标。</translation>
    </message>
    <message>
      <source>Draw outlines yourself, by clicking their corners.</source>
      <translation>通过点击角点自行绘制轮廓。</translation>
    </message>
    <message>
      <source>Each box that you draw, accept or get from Find all becomes an outline.</source>
      <translation>您绘制、接受或由“查找全部”得到的每个框都会变为轮廓。</translation>
    </message>
    <message>
      <source>Each object gets its outline in a new layer, and keeps its fields.</source>
      <translation>每个目标的轮廓将写入新图层，并保留其字段。</translation>
    </message>
    <message>
      <source>Earlier detections</source>
      <translation>前期检测结果</translation>
    </message>
    <message>
      <source>Estimated total in the searched area</source>
      <translation>已搜索区域内的估计总数</translation>
    </message>
    <message>
      <source>Evaluate against labels</source>
      <translation>对照标注进行评估</translation>
    </message>
    <message>
      <source>Every edit is saved at once in {0}.</source>
      <translation>每次编辑都会立即保存到 {0}。</translation>
    </message>
    <message>
      <source>Examples: {0:,}. Rejected: {1:,}.</source>
      <translation>示例：{0:,}。已拒绝：{1:,}。</translation>
    </message>
    <message>
      <source>Export labels or a model</source>
      <translation>导出标注或模型</translation>
    </message>
    <message>
      <source>Extent</source>
      <translation>范围</translation>
    </message>
    <message>
      <source>F1 of the new model</source>
      <translation>新模型的 F1</translation>
    </message>
    <message>
      <source>F1 of the old model</source>
      <translation>旧模型的 F1</translation>
    </message>
    <message>
      <source>F1 {0:.2f} at IoU {1}</source>
      <translation>F1 {0:.2f}（IoU {1}）</translation>
    </message>
    <message>
      <source>F1 {0:.2f} within {1}</source>
      <translation>F1 {0:.2f}（{1} 以内）</translation>
    </message>
    <message>
      <source>False</source>
      <translation>误检</translation>
    </message>
    <message>
      <source>Find all</source>
      <translation>查找全部</translation>
    </message>
    <message>
      <source>Find by example</source>
      <translation>按示例查找</translation>
    </message>
    <message>
      <source>Finds objects in an image, in several images or in a folder, and writes them as the layer 'detections', with a class, a score and sizes in metres.

The model is an ONNX file, or the name of a bundled or trained model. Give polygons or an extent to search only part of the imagery; a web layer needs one of them.

In a GeoPackage, less confident objects go to the layer 'candidates', and a review is applied.</source>
      <translation>在一幅影像、多幅影像或一个文件夹中查找目标，并写入图层 'detections'，包含类别、得分和以米为单位的尺寸。

模型可以是 ONNX 文件，也可以是内置或已训练模型的名称。提供多边形或范围可只搜索部分影像；网络图层必须提供其中之一。

在 GeoPackage 中，置信度较低的目标写入图层 'candidates'，并会应用审核结果。</translation>
    </message>
    <message>
      <source>Fine-tune</source>
      <translation>微调</translation>
    </message>
    <message>
      <source>Fine-tuning and the GPU need PyTorch. It goes into your QGIS profile, beside the backend.</source>
      <translation>微调和使用 GPU 需要 PyTorch。它将安装到 QGIS 用户配置中，与后端放在一起。</translation>
    </message>
    <message>
      <source>Fine-tuning will run on {0}.</source>
      <translation>微调将在 {0} 上运行。</translation>
    </message>
    <message>
      <source>Finish</source>
      <translation>结束</translation>
    </message>
    <message>
      <source>Folder of wheels</source>
      <translation>wheel 文件夹</translation>
    </message>
    <message>
      <source>For a count with an error range, check random cells in Review.</source>
      <translation>如需带误差范围的计数，请在“审核”中检查随机单元格。</translation>
    </message>
    <message>
      <source>Format</source>
      <translation>格式</translation>
    </message>
    <message>
      <source>Found</source>
      <translation>检出</translation>
    </message>
    <message>
      <source>From your random cells, the true count is about {0:,.0f} (95% interval {1:,.0f} to {2:,.0f}).</source>
      <translation>根据您检查的随机单元格，真实数量约为 {0:,.0f}（95% 区间为 {1:,.0f} 至 {2:,.0f}）。</translation>
    </message>
    <message>
      <source>Get the outlining model</source>
      <translation>获取轮廓提取模型</translation>
    </message>
    <message>
      <source>Getting the installer</source>
      <translation>正在获取安装程序</translation>
    </message>
    <message>
      <source>Give a time budget or a number of steps, not both.</source>
      <translation>时间预算和步数只能指定其一。</translation>
    </message>
    <message>
      <source>Give either a layer of detections, or a model and an image.</source>
      <translation>请指定检测结果图层，或者指定模型和影像，二者取其一。</translation>
    </message>
    <message>
      <source>Gives each zone the count (n_) and the density per searched hectare (per_ha_) of each class and of all together. An object counts in the zone that holds its centre.

After Check the count in Review, it also gives the estimated true total (total_) and its 95% interval (low_, high_). Until then the figures are the model's raw count. The report is one page with a map, the table and the method.</source>
      <translation>为每个分区给出各类别及全部目标的数量（n_）和每公顷已搜索面积的密度（per_ha_）。目标计入其中心所在的分区。

在“审核”中完成“核查计数”后，还会给出真实总数的估计值（total_）及其 95% 置信区间（low_、high_）。在此之前，这些数字只是模型的原始计数。报告为单个网页，包含地图、表格和方法说明。</translation>
    </message>
    <message>
      <source>Goes to the suggestion whose answer improves the others most.</source>
      <translation>转到最有助于改进其他建议的那一个。</translation>
    </message>
    <message>
      <source>Help</source>
      <translation>帮助</translation>
    </message>
    <message>
      <source>How far the total area of the outlines is from that of the labels</source>
      <translation>轮廓总面积与标注总面积的偏差</translation>
    </message>
    <message>
      <source>Image</source>
      <translation>影像</translation>
    </message>
    <message>
      <source>Images</source>
      <translation>影像</translation>
    </message>
    <message>
      <source>Images with no CRS all lie in one spot on the map. Review them one at a time.</source>
      <translation>没有坐标系的影像都位于地图上的同一位置。请逐幅审核。</translation>
    </message>
    <message>
      <source>Images with their labels, as a labelling tool exports them</source>
      <translation>标注工具导出的影像及其标注</translation>
    </message>
    <message>
      <source>Import a model file</source>
      <translation>导入模型文件</translation>
    </message>
    <message>
      <source>Import a model file…</source>
      <translation>导入模型文件…</translation>
    </message>
    <message>
      <source>Import, rename, share or delete a model</source>
      <translation>导入、重命名、分享或删除模型</translation>
    </message>
    <message>
      <source>Install</source>
      <translation>安装</translation>
    </message>
    <message>
      <source>Installing PyTorch</source>
      <translation>正在安装 PyTorch</translation>
    </message>
    <message>
      <source>Installing the packages for detection</source>
      <translation>正在安装检测所需的软件包</translation>
    </message>
    <message>
      <source>Instant</source>
      <translation>即时</translation>
    </message>
    <message>
      <source>Instant: takes seconds, needs no PyTorch</source>
      <translation>即时：只需几秒，无需 PyTorch</translation>
    </message>
    <message>
      <source>Is the selection right? Press A to accept it, or R to reject it.</source>
      <translation>所选目标正确吗？按 A 接受，按 R 拒绝。</translation>
    </message>
    <message>
      <source>Keep the review</source>
      <translation>保留审核</translation>
    </message>
    <message>
      <source>Keep the review, even if it is of other imagery</source>
      <translation>保留审核，即使它属于其他影像</translation>
    </message>
    <message>
      <source>Label check</source>
      <translation>标注检查</translation>
    </message>
    <message>
      <source>Labelled folder</source>
      <translation>已标注的文件夹</translation>
    </message>
    <message>
      <source>Labelled folder (in place of images and labels)</source>
      <translation>已标注的文件夹（代替影像和标注）</translation>
    </message>
    <message>
      <source>Labels</source>
      <translation>标注</translation>
    </message>
    <message>
      <source>Later detections</source>
      <translation>后期检测结果</translation>
    </message>
    <message>
      <source>Left out: {0:,}, {1}</source>
      <translation>未使用：{0:,} 个，{1}</translation>
    </message>
    <message>
      <source>Looking for a GPU</source>
      <translation>正在查找 GPU</translation>
    </message>
    <message>
      <source>Looking…</source>
      <translation>正在查找…</translation>
    </message>
    <message>
      <source>Loss</source>
      <translation>损失</translation>
    </message>
    <message>
      <source>Lower end of the 95% interval</source>
      <translation>95% 置信区间下限</translation>
    </message>
    <message>
      <source>Mark a few more objects that look different. Dashed outlines are suggestions: click one, and press A to accept it or R to reject it.</source>
      <translation>请再标出几个外观不同的目标。虚线框是建议：点击一个，按 A 接受或按 R 拒绝。</translation>
    </message>
    <message>
      <source>Mark any objects that are missed. Press S to see a doubtful one, and answer with A or R. When the dashed suggestions look right, press Find all.</source>
      <translation>请标出漏掉的目标。按 S 查看一个存疑的建议，再按 A 或 R 作答。虚线建议看起来正确后，点击“查找全部”。</translation>
    </message>
    <message>
      <source>Marks each object as new, lost, unchanged or uncertain between two results of the same place, and counts those in each zone. Only the area that was searched on both dates is compared.

A small shift between the images is allowed for, and a score that only crosses the threshold is not a change. Use the same model for both dates.</source>
      <translation>比较同一地点的两期结果，将每个目标标记为新增、消失、未变或不确定，并按分区统计。只比较两期都搜索过的区域。

影像之间的小幅偏移会被校正；仅仅是得分越过阈值不算变化。两期请使用同一个模型。</translation>
    </message>
    <message>
      <source>Match distance</source>
      <translation>匹配距离</translation>
    </message>
    <message>
      <source>Match distance for points, in metres</source>
      <translation>点的匹配距离（米）</translation>
    </message>
    <message>
      <source>Maximum size</source>
      <translation>最大尺寸</translation>
    </message>
    <message>
      <source>Maximum size in metres</source>
      <translation>最大尺寸（米）</translation>
    </message>
    <message>
      <source>Method</source>
      <translation>方法</translation>
    </message>
    <message>
      <source>Minimum confidence</source>
      <translation>最低置信度</translation>
    </message>
    <message>
      <source>Minimum confidence (default: the model's own)</source>
      <translation>最低置信度（默认：模型自带的值）</translation>
    </message>
    <message>
      <source>Minimum overlap</source>
      <translation>最小重叠度</translation>
    </message>
    <message>
      <source>Minimum overlap (IoU) of a match</source>
      <translation>最小重叠度（IoU），用于匹配</translation>
    </message>
    <message>
      <source>Minimum size</source>
      <translation>最小尺寸</translation>
    </message>
    <message>
      <source>Minimum size in metres</source>
      <translation>最小尺寸（米）</translation>
    </message>
    <message>
      <source>Missed</source>
      <translation>漏检</translation>
    </message>
    <message>
      <source>Model</source>
      <translation>模型</translation>
    </message>
    <message>
      <source>Model (a name or a file)</source>
      <translation>模型（名称或文件）</translation>
    </message>
    <message>
      <source>Model folder</source>
      <translation>模型文件夹</translation>
    </message>
    <message>
      <source>Model folder (in place of the download)</source>
      <translation>模型文件夹（代替下载）</translation>
    </message>
    <message>
      <source>Name</source>
      <translation>名称</translation>
    </message>
    <message>
      <source>Network: takes minutes</source>
      <translation>网络：需要几分钟</translation>
    </message>
    <message>
      <source>New class</source>
      <translation>新建类别</translation>
    </message>
    <message>
      <source>New class…</source>
      <translation>新建类别…</translation>
    </message>
    <message>
      <source>New model</source>
      <translation>新模型</translation>
    </message>
    <message>
      <source>New objects get the highlighted class. Its number key reclasses the selection.</source>
      <translation>新目标归入高亮的类别。按其数字键可更改所选目标的类别。</translation>
    </message>
    <message>
      <source>New search</source>
      <translation>新建查找</translation>
    </message>
    <message>
      <source>No cell of these reviews is marked as done. Finish some, or use them as examples.</source>
      <translation>这些审核中没有标记为完成的单元格。请完成一些单元格，或将其用作示例。</translation>
    </message>
    <message>
      <source>No cells are left. Press Finish.</source>
      <translation>没有剩余的格了。请点击“结束”。</translation>
    </message>
    <message>
      <source>No limit</source>
      <translation>不限</translation>
    </message>
    <message>
      <source>No objects at this confidence.</source>
      <translation>此置信度下没有目标。</translation>
    </message>
    <message>
      <source>No outline could be made: {0}</source>
      <translation>无法生成轮廓：{0}</translation>
    </message>
    <message>
      <source>No outline was found in that box, so it stays a box. Press P to draw one yourself.</source>
      <translation>该框内未找到轮廓，因此保留为框。按 P 可自行绘制。</translation>
    </message>
    <message>
      <source>No part was found there. Press V to move the vertices yourself.</source>
      <translation>该处未找到可增删的部分。按 V 可自行移动顶点。</translation>
    </message>
    <message>
      <source>None</source>
      <translation>无</translation>
    </message>
    <message>
      <source>None of the objects lies on the imagery. Check that they belong together.</source>
      <translation>没有任何目标位于影像上。请检查二者是否对应。</translation>
    </message>
    <message>
      <source>None: label from nothing</source>
      <translation>无：从头标注</translation>
    </message>
    <message>
      <source>Not now</source>
      <translation>暂不</translation>
    </message>
    <message>
      <source>Nothing is selected in {0}. Select some polygons.</source>
      <translation>{0} 中没有选中的要素。请选择一些多边形。</translation>
    </message>
    <message>
      <source>Nothing is selected.</source>
      <translation>未选择任何目标。</translation>
    </message>
    <message>
      <source>Number of objects</source>
      <translation>目标数量</translation>
    </message>
    <message>
      <source>Number of outlines</source>
      <translation>轮廓数量</translation>
    </message>
    <message>
      <source>ONNX models (*.onnx);;All files (*)</source>
      <translation>ONNX 模型 (*.onnx);;所有文件 (*)</translation>
    </message>
    <message>
      <source>Objects found: {0:,}.</source>
      <translation>检出目标：{0:,} 个。</translation>
    </message>
    <message>
      <source>Objects found: {0:,}. The model is saved as {1}.</source>
      <translation>找到目标：{0:,}。模型已保存为 {1}。</translation>
    </message>
    <message>
      <source>Objects in the training area, since there is no validation area: {0:,}</source>
      <translation>没有验证区，训练区中的目标数：{0:,}</translation>
    </message>
    <message>
      <source>Objects in the validation area, which was not used for training: {0:,}</source>
      <translation>验证区（未用于训练）中的目标数：{0:,}</translation>
    </message>
    <message>
      <source>Objects in this cell: {0}. Undecided: {1}.</source>
      <translation>本格目标：{0}。未决定：{1}。</translation>
    </message>
    <message>
      <source>Objects outlined: {0:,}. They are saved in {1}.</source>
      <translation>已提取轮廓的目标：{0:,} 个，已保存到 {1}。</translation>
    </message>
    <message>
      <source>Old model</source>
      <translation>旧模型</translation>
    </message>
    <message>
      <source>On another computer, get the file model.safetensors of facebook/sam2.1-hiera-tiny from {host}. Copy it here, and choose its folder.</source>
      <translation>请在另一台计算机上从 {host} 获取 facebook/sam2.1-hiera-tiny 的 model.safetensors 文件，复制到本机，然后选择其所在的文件夹。</translation>
    </message>
    <message>
      <source>One class for each object</source>
      <translation>每个目标只保留一个类别</translation>
    </message>
    <message>
      <source>One survey</source>
      <translation>同一次测量</translation>
    </message>
    <message>
      <source>Only check the labels</source>
      <translation>仅检查标注</translation>
    </message>
    <message>
      <source>Only estimate the time</source>
      <translation>仅估算时间</translation>
    </message>
    <message>
      <source>Only for photos with no CRS</source>
      <translation>仅用于没有 CRS 的照片</translation>
    </message>
    <message>
      <source>Only print the shell command, and save its inputs in this folder</source>
      <translation>仅输出 shell 命令，并把它的输入保存到此文件夹</translation>
    </message>
    <message>
      <source>Open Raster &gt; RS Detector &gt; Set up, or name a Python in RS_DETECTOR_PYTHON.</source>
      <translation>请打开“栅格 &gt; RS Detector &gt; 安装设置”，或在 RS_DETECTOR_PYTHON 中指定一个 Python。</translation>
    </message>
    <message>
      <source>Open report</source>
      <translation>打开报告</translation>
    </message>
    <message>
      <source>Oriented boxes</source>
      <translation>旋转框</translation>
    </message>
    <message>
      <source>Other classes: {0:,}</source>
      <translation>其他类别：{0:,}</translation>
    </message>
    <message>
      <source>Outline being edited</source>
      <translation>正在编辑的轮廓</translation>
    </message>
    <message>
      <source>Outline these objects</source>
      <translation>提取这些目标的轮廓</translation>
    </message>
    <message>
      <source>Outlines</source>
      <translation>轮廓</translation>
    </message>
    <message>
      <source>Outlining needs its model. Press Run to download it, or to take it from a folder.</source>
      <translation>提取轮廓需要相应的模型。请点击“运行”以下载模型，或从文件夹获取。</translation>
    </message>
    <message>
      <source>Outlining… Objects to go: {0:,}.</source>
      <translation>正在提取轮廓… 剩余目标：{0:,}。</translation>
    </message>
    <message>
      <source>Output</source>
      <translation>输出</translation>
    </message>
    <message>
      <source>Output CRS</source>
      <translation>输出 CRS</translation>
    </message>
    <message>
      <source>Output folder</source>
      <translation>输出文件夹</translation>
    </message>
    <message>
      <source>Overlapping images</source>
      <translation>重叠影像</translation>
    </message>
    <message>
      <source>Overlapping images (merge: one survey; separate: different dates)</source>
      <translation>重叠影像（merge：同一次测量；separate：不同日期）</translation>
    </message>
    <message>
      <source>Package index</source>
      <translation>软件包索引</translation>
    </message>
    <message>
      <source>Pixel size</source>
      <translation>像元大小</translation>
    </message>
    <message>
      <source>Pixel size in metres, for a photo with no CRS</source>
      <translation>像元大小（米），用于没有 CRS 的照片</translation>
    </message>
    <message>
      <source>Points</source>
      <translation>点</translation>
    </message>
    <message>
      <source>Polygon (P)</source>
      <translation>多边形 (P)</translation>
    </message>
    <message>
      <source>Polygons</source>
      <translation>多边形</translation>
    </message>
    <message>
      <source>Preview</source>
      <translation>预览</translation>
    </message>
    <message>
      <source>Preview (not saved)</source>
      <translation>预览（未保存）</translation>
    </message>
    <message>
      <source>PyTorch is not installed yet.</source>
      <translation>尚未安装 PyTorch。</translation>
    </message>
    <message>
      <source>PyTorch's own index cannot be reached, so PyTorch comes from PyPI (about {0} MB).</source>
      <translation>无法访问 PyTorch 官方索引，因此改从 PyPI 获取 PyTorch（约 {0} MB）。</translation>
    </message>
    <message>
      <source>QGIS cannot read {0}. Check that the layer draws.</source>
      <translation>QGIS 无法读取 {0}。请确认该图层能够显示。</translation>
    </message>
    <message>
      <source>RS Detector help</source>
      <translation>RS Detector 帮助</translation>
    </message>
    <message>
      <source>RS Detector runs its models in a backend of its own. It goes into your QGIS profile, and changes nothing else on this computer. Your imagery is never uploaded.</source>
      <translation>RS Detector 在独立的后端中运行模型。后端安装在 QGIS 用户配置中，不会改动这台计算机上的其他内容。您的影像绝不会被上传。</translation>
    </message>
    <message>
      <source>RS Detector uses your own Python, {0}.</source>
      <translation>RS Detector 使用您自己的 Python：{0}。</translation>
    </message>
    <message>
      <source>Random cells to check for an estimate: {0}.</source>
      <translation>得到估计值还需核查的随机网格数：{0}。</translation>
    </message>
    <message>
      <source>Random seed</source>
      <translation>随机种子</translation>
    </message>
    <message>
      <source>Reading this area takes {0} MB in {1}. Free some space, or choose a smaller area.</source>
      <translation>读取此区域需要在 {1} 中占用 {0} MB。请释放一些空间，或选择较小的区域。</translation>
    </message>
    <message>
      <source>Reading {0}</source>
      <translation>正在读取 {0}</translation>
    </message>
    <message>
      <source>Ready. A test detection ran on {0}.</source>
      <translation>已就绪。已在 {0} 上完成一次试检测。</translation>
    </message>
    <message>
      <source>Reinstall</source>
      <translation>重新安装</translation>
    </message>
    <message>
      <source>Reject (R)</source>
      <translation>拒绝 (R)</translation>
    </message>
    <message>
      <source>Rejected objects, used as background: {0:,}</source>
      <translation>已拒绝并用作背景的目标：{0:,}</translation>
    </message>
    <message>
      <source>Rename the class</source>
      <translation>重命名类别</translation>
    </message>
    <message>
      <source>Rename the model</source>
      <translation>重命名模型</translation>
    </message>
    <message>
      <source>Rename…</source>
      <translation>重命名…</translation>
    </message>
    <message>
      <source>Reopen (O)</source>
      <translation>重新打开 (O)</translation>
    </message>
    <message>
      <source>Reopens the finished cell that you clicked in, or else the last one.</source>
      <translation>重新打开您点击过的已完成格，否则打开最后完成的一格。</translation>
    </message>
    <message>
      <source>Repair</source>
      <translation>修复</translation>
    </message>
    <message>
      <source>Replace the detections in {0}? Your review and its other layers are kept.</source>
      <translation>要替换 {0} 中的检测结果吗？您的审核记录和其他图层会保留。</translation>
    </message>
    <message>
      <source>Replace the output</source>
      <translation>替换输出</translation>
    </message>
    <message>
      <source>Replace the output if it exists</source>
      <translation>输出已存在时替换</translation>
    </message>
    <message>
      <source>Replace {0}?</source>
      <translation>要替换 {0} 吗？</translation>
    </message>
    <message>
      <source>Report</source>
      <translation>报告</translation>
    </message>
    <message>
      <source>Resolution</source>
      <translation>分辨率</translation>
    </message>
    <message>
      <source>Resolution in metres per pixel</source>
      <translation>分辨率（米/像素）</translation>
    </message>
    <message>
      <source>Result</source>
      <translation>结果</translation>
    </message>
    <message>
      <source>Return to skipped cells</source>
      <translation>返回跳过的网格</translation>
    </message>
    <message>
      <source>Review</source>
      <translation>审核</translation>
    </message>
    <message>
      <source>Review some cells, or add labels.</source>
      <translation>请先审核一些网格，或添加标注。</translation>
    </message>
    <message>
      <source>Reviews</source>
      <translation>审核</translation>
    </message>
    <message>
      <source>Reviews (in place of images and labels)</source>
      <translation>审核（代替影像和标注）</translation>
    </message>
    <message>
      <source>Reviews name their own images, labels and areas. Leave the other inputs empty.</source>
      <translation>审核自带影像、标注和区域。请将其他输入留空。</translation>
    </message>
    <message>
      <source>Run</source>
      <translation>运行</translation>
    </message>
    <message>
      <source>Running a first detection</source>
      <translation>正在进行首次检测</translation>
    </message>
    <message>
      <source>Save a copy to share</source>
      <translation>保存副本以分享</translation>
    </message>
    <message>
      <source>Save a copy to share…</source>
      <translation>保存副本以分享…</translation>
    </message>
    <message>
      <source>Saved {0}. Others add it with Import a model file.</source>
      <translation>已保存 {0}。他人可通过“导入模型文件”添加它。</translation>
    </message>
    <message>
      <source>Saves the model, and runs it on this area. Your own edits stay as they are.</source>
      <translation>保存模型并在此区域运行。您的编辑保持不变。</translation>
    </message>
    <message>
      <source>Scores a layer of detections, or a model on an image, against true labels: precision, recall, F1, mAP for all but points, and the error in total area for outlines.

Give checked areas where only part of the image is labelled, or objects elsewhere count as false. The report shows the worst misses and false positives.</source>
      <translation>对照真实标注评估检测图层，或评估模型在影像上的表现：精确率、召回率、F1、mAP（点除外），以及轮廓的总面积误差。

如果只标注了部分影像，请提供已核查区域，否则其他位置的目标会算作误检。报告会显示最严重的漏检和误检。</translation>
    </message>
    <message>
      <source>Searching the whole area. You can go on working meanwhile.</source>
      <translation>正在搜索整个区域。您可以同时继续工作。</translation>
    </message>
    <message>
      <source>Seconds</source>
      <translation>秒数</translation>
    </message>
    <message>
      <source>See the log.</source>
      <translation>请查看日志。</translation>
    </message>
    <message>
      <source>See the log. If it keeps happening, repair the backend in Raster &gt; RS Detector &gt; Set up.</source>
      <translation>请查看日志。如果问题反复出现，请在“栅格 &gt; RS Detector &gt; 安装设置”中修复后端。</translation>
    </message>
    <message>
      <source>Select all</source>
      <translation>全选</translation>
    </message>
    <message>
      <source>Select one object first. Ctrl+click then adds a part to it, or removes one.</source>
      <translation>请先选择一个目标，再按住 Ctrl 点击，为其添加或去除一部分。</translation>
    </message>
    <message>
      <source>Selected features only</source>
      <translation>仅选中的要素</translation>
    </message>
    <message>
      <source>Selected polygons</source>
      <translation>选中的多边形</translation>
    </message>
    <message>
      <source>Selected: {0:,} objects</source>
      <translation>已选：{0:,} 个目标</translation>
    </message>
    <message>
      <source>Selected: {0}</source>
      <translation>已选：{0}</translation>
    </message>
    <message>
      <source>Set up</source>
      <translation>安装设置</translation>
    </message>
    <message>
      <source>Set up RS Detector</source>
      <translation>RS Detector 安装设置</translation>
    </message>
    <message>
      <source>Several images</source>
      <translation>多幅影像</translation>
    </message>
    <message>
      <source>Several layers</source>
      <translation>多个图层</translation>
    </message>
    <message>
      <source>Several layers…</source>
      <translation>多个图层…</translation>
    </message>
    <message>
      <source>Several reviews</source>
      <translation>多次审核</translation>
    </message>
    <message>
      <source>Shape</source>
      <translation>形状</translation>
    </message>
    <message>
      <source>Shell command</source>
      <translation>shell 命令</translation>
    </message>
    <message>
      <source>Show a doubtful one (S)</source>
      <translation>显示一个存疑的建议 (S)</translation>
    </message>
    <message>
      <source>Show log</source>
      <translation>显示日志</translation>
    </message>
    <message>
      <source>Size in metres of a typical object at a point</source>
      <translation>点处典型目标的尺寸（米）</translation>
    </message>
    <message>
      <source>Skip (N)</source>
      <translation>跳过 (N)</translation>
    </message>
    <message>
      <source>Skipped cells widen the interval until they are checked: {0}.</source>
      <translation>跳过的网格在核查之前会使区间变宽：{0} 个。</translation>
    </message>
    <message>
      <source>Some images cover the same place, but differ. Are they one survey, in which each object counts once, or different dates, each with its own objects?</source>
      <translation>有些影像覆盖同一位置但内容不同。它们是同一次测量（每个目标只计一次），还是不同日期（各有各的目标）？</translation>
    </message>
    <message>
      <source>Some images overlap and differ. Run will ask whether they are one survey.</source>
      <translation>有些影像重叠且内容不同。运行时将询问它们是否属于同一次测量。</translation>
    </message>
    <message>
      <source>Square the corners, as for buildings</source>
      <translation>直角化（适用于建筑物）</translation>
    </message>
    <message>
      <source>Start</source>
      <translation>开始</translation>
    </message>
    <message>
      <source>Start from</source>
      <translation>起始模型</translation>
    </message>
    <message>
      <source>Start from (a name or a file)</source>
      <translation>起始模型（名称或文件）</translation>
    </message>
    <message>
      <source>Starting</source>
      <translation>正在启动</translation>
    </message>
    <message>
      <source>Steps</source>
      <translation>步数</translation>
    </message>
    <message>
      <source>Steps, in place of a time budget</source>
      <translation>步数（代替时间预算）</translation>
    </message>
    <message>
      <source>Stop and keep the best model</source>
      <translation>停止并保留最佳模型</translation>
    </message>
    <message>
      <source>Stop checking</source>
      <translation>停止核查</translation>
    </message>
    <message>
      <source>Stopped early. The best model so far is kept.</source>
      <translation>已提前停止。保留了目前最好的模型。</translation>
    </message>
    <message>
      <source>Suggestions in view: {0:,}.</source>
      <translation>视图中的建议：{0:,}。</translation>
    </message>
    <message>
      <source>Sum of the zones' counts</source>
      <translation>各分区数量之和</translation>
    </message>
    <message>
      <source>Table</source>
      <translation>表格</translation>
    </message>
    <message>
      <source>Test</source>
      <translation>测试</translation>
    </message>
    <message>
      <source>That of the base model</source>
      <translation>与基础模型相同</translation>
    </message>
    <message>
      <source>The area in which every object is labelled</source>
      <translation>所有目标均已标注的区域</translation>
    </message>
    <message>
      <source>The area is too large to read from {0}: the limit is {1:.0f} km² at this resolution. Zoom in and choose the current view, or choose polygons.</source>
      <translation>区域太大，无法从 {0} 读取：此分辨率下的上限为 {1:.0f} km²。请放大地图并选择当前视图，或选择多边形。</translation>
    </message>
    <message>
      <source>The area lies outside {0}. Choose another area.</source>
      <translation>区域位于 {0} 之外。请选择其他区域。</translation>
    </message>
    <message>
      <source>The backend is installed in your QGIS profile.</source>
      <translation>后端已安装在您的 QGIS 用户配置中。</translation>
    </message>
    <message>
      <source>The backend is not installed yet.</source>
      <translation>尚未安装后端。</translation>
    </message>
    <message>
      <source>The backend stopped unexpectedly with status {0}.</source>
      <translation>后端意外停止，状态码为 {0}。</translation>
    </message>
    <message>
      <source>The command is on the clipboard.</source>
      <translation>命令已复制到剪贴板。</translation>
    </message>
    <message>
      <source>The detection that you started in another project is saved as {0}.</source>
      <translation>您在另一个工程中启动的检测已保存为 {0}。</translation>
    </message>
    <message>
      <source>The diagnostics are on the clipboard.</source>
      <translation>诊断信息已复制到剪贴板。</translation>
    </message>
    <message>
      <source>The disk that holds {0} is full. Free some space, and set up again.</source>
      <translation>{0} 所在的磁盘已满。请释放一些空间后重新安装。</translation>
    </message>
    <message>
      <source>The download takes more.</source>
      <translation>下载需要额外的时间。</translation>
    </message>
    <message>
      <source>The finest tiles of {0} have {1:.2f} m pixels, and the model needs {2:.2f} m.</source>
      <translation>{0} 最精细瓦片的像素为 {1:.2f} 米，而模型需要 {2:.2f} 米。</translation>
    </message>
    <message>
      <source>The folder of wheels, {0}, lacks {1}. Add that file.</source>
      <translation>wheel 文件夹 {0} 中缺少 {1}。请添加该文件。</translation>
    </message>
    <message>
      <source>The formats coco, yolo and dota cut an image and its labels into training tiles for other tools.

The format deepness copies a model into the output folder, in the form that Deepness and GeoDeep read.</source>
      <translation>coco、yolo 和 dota 格式会把影像及其标注切成训练瓦片，供其他工具使用。

deepness 格式会把模型复制到输出文件夹，形式为 Deepness 和 GeoDeep 可读。</translation>
    </message>
    <message>
      <source>The imagery of {0} cannot be found. Add it to the project, or leave this review out.</source>
      <translation>找不到 {0} 的影像。请将影像添加到工程，或不使用这次审核。</translation>
    </message>
    <message>
      <source>The last set-up did not finish, or the Python that it used has gone.</source>
      <translation>上次安装没有完成，或者它所用的 Python 已不存在。</translation>
    </message>
    <message>
      <source>The layer {0} is being edited. Save or discard the edits, and turn editing off.</source>
      <translation>图层 {0} 正在编辑。请保存或放弃修改，并关闭编辑。</translation>
    </message>
    <message>
      <source>The layer {0} now holds the objects. Correct any of them here, and press Finish. To improve the model, tick Find by example again.</source>
      <translation>目标已在图层 {0} 中。可在此修正，然后点击“结束”。如需改进模型，请再次勾选“按示例查找”。</translation>
    </message>
    <message>
      <source>The length of an object's longer side</source>
      <translation>目标较长一边的长度</translation>
    </message>
    <message>
      <source>The model is saved as {0}.</source>
      <translation>模型已保存为 {0}。</translation>
    </message>
    <message>
      <source>The model is saved as {0}. It has no scores, because too little is completely labelled. To judge it, open the report, or detect with it and review some cells.</source>
      <translation>模型已保存为 {0}。完整标注的内容太少，因此没有评分。要判断其效果，请打开报告，或用它检测并审核一些单元格。</translation>
    </message>
    <message>
      <source>The network could not be trained: {0}</source>
      <translation>无法训练网络：{0}</translation>
    </message>
    <message>
      <source>The package index {0} lacks {1}. Choose another index.</source>
      <translation>软件包索引 {0} 中缺少 {1}。请选择其他索引。</translation>
    </message>
    <message>
      <source>The pixel type of {0} is not supported. Save it as a GeoTIFF.</source>
      <translation>不支持 {0} 的像素类型。请将其另存为 GeoTIFF。</translation>
    </message>
    <message>
      <source>The plugin has been upgraded, and its backend needs the same.</source>
      <translation>插件已升级，后端也需要升级。</translation>
    </message>
    <message>
      <source>The trained network now makes the suggestions.</source>
      <translation>现在由训练好的网络给出建议。</translation>
    </message>
    <message>
      <source>Then click one of them.</source>
      <translation>然后点击其中一个。</translation>
    </message>
    <message>
      <source>Then drag a box around one of them.</source>
      <translation>然后拖出一个框，框住其中一个。</translation>
    </message>
    <message>
      <source>Then drag along the length of one of them, and click at its side.</source>
      <translation>然后沿其中一个目标的长轴拖动，再点击它的侧边。</translation>
    </message>
    <message>
      <source>There is no one-click set-up for {0} on {1}. Install rs-detector into a Python of your own, and choose it under "Use this Python".</source>
      <translation>{1} 上的 {0} 不支持一键安装。请把 rs-detector 安装到您自己的 Python 中，并在“使用此 Python”中选择它。</translation>
    </message>
    <message>
      <source>These are too many file names for Windows. Choose their folder, or fewer layers.</source>
      <translation>文件名太多，超出 Windows 的限制。请选择它们所在的文件夹，或减少图层。</translation>
    </message>
    <message>
      <source>This computer has no working Python from 3.11 to 3.14, and one could not be downloaded. Install Python, and set up again.</source>
      <translation>这台计算机上没有可用的 Python 3.11 至 3.14，也无法下载。请安装 Python 后重试。</translation>
    </message>
    <message>
      <source>This image has no CRS. How many metres does one of its pixels cover?</source>
      <translation>此影像没有 CRS。它的一个像元对应多少米？</translation>
    </message>
    <message>
      <source>This is the model's raw count, with your corrections.</source>
      <translation>这是模型的原始计数，已包含您的修正。</translation>
    </message>
    <message>
      <source>This is the model's raw count.</source>
      <translation>这是模型的原始计数。</translation>
    </message>
    <message>
      <source>This layer is temporary, and a review of it would be lost. Detect into a file.</source>
      <translation>此图层是临时图层，对它的审核将会丢失。请把检测结果保存到文件。</translation>
    </message>
    <message>
      <source>This needs about {0} MB, and the disk that holds {1} has {2} MB free. Free some space.</source>
      <translation>大约需要 {0} MB，而 {1} 所在的磁盘只有 {2} MB 可用。请释放一些空间。</translation>
    </message>
    <message>
      <source>This package is not built for this computer. Set-up needs Windows 10, macOS 14 or a Linux with glibc 2.28, or later. Upgrade the system, or name a Python under "Use this Python".</source>
      <translation>此软件包没有适用于这台计算机的版本。安装需要 Windows 10、macOS 14 或带有 glibc 2.28 的 Linux，或更高版本。请升级系统，或在“使用此 Python”中指定一个 Python。</translation>
    </message>
    <message>
      <source>This tool takes a web layer on its own. Choose just that layer.</source>
      <translation>此工具只能单独使用网络图层。请只选择该图层。</translation>
    </message>
    <message>
      <source>Thorough (slower)</source>
      <translation>精细检测（较慢）</translation>
    </message>
    <message>
      <source>Tile overlap</source>
      <translation>瓦片重叠</translation>
    </message>
    <message>
      <source>Tile overlap in pixels</source>
      <translation>瓦片重叠（像素）</translation>
    </message>
    <message>
      <source>Tile size</source>
      <translation>瓦片大小</translation>
    </message>
    <message>
      <source>Tile size in pixels</source>
      <translation>瓦片大小（像素）</translation>
    </message>
    <message>
      <source>Time budget</source>
      <translation>时间预算</translation>
    </message>
    <message>
      <source>Time budget in minutes (default: 5)</source>
      <translation>时间预算（分钟，默认：5）</translation>
    </message>
    <message>
      <source>Time left: about {0}</source>
      <translation>剩余时间：约 {0}</translation>
    </message>
    <message>
      <source>To add a missed object, drag a box around it, or press P and click its corners.</source>
      <translation>要添加漏检的目标，请拖出一个框将其框住，或按 P 后点击其角点。</translation>
    </message>
    <message>
      <source>To add a missed object, drag along its length, then click at its side.</source>
      <translation>要添加漏检的目标，请沿其长轴拖动，再单击其侧边。</translation>
    </message>
    <message>
      <source>Total area in square metres</source>
      <translation>总面积（平方米）</translation>
    </message>
    <message>
      <source>Train</source>
      <translation>训练</translation>
    </message>
    <message>
      <source>Train a model</source>
      <translation>训练模型</translation>
    </message>
    <message>
      <source>Train on</source>
      <translation>训练数据</translation>
    </message>
    <message>
      <source>Training</source>
      <translation>训练过程</translation>
    </message>
    <message>
      <source>Trains a model on images and a layer of boxes, polygons or points, on several reviews, or on a labelled folder. It scores the old and the new model on a validation area.

Checked areas are those in which every object is labelled, and only they are used for training. If only some of the objects are labelled, use the labels as examples. The method 'instant' takes seconds, and needs no PyTorch. The method 'accurate' trains a larger network, for an hour by default.

With no output file the model is kept in your profile, and appears in the model list. To train a new network, choose an architecture and no model to start from.</source>
      <translation>使用影像和框、多边形或点图层，或多次审核，或已标注的文件夹来训练模型，并在验证区上评估新旧模型。

已检查区域是所有目标均已标注的区域，只有这些区域用于训练。如果只标注了部分目标，请将标注用作示例。方法 'instant' 只需几秒，且无需 PyTorch。方法 'accurate' 训练更大的网络，默认用时一小时。

不指定输出文件时，模型保存在您的用户配置中，并出现在模型列表里。要训练新网络，请选择一种架构，并且不选择起始模型。</translation>
    </message>
    <message>
      <source>Turn boxes into outlines</source>
      <translation>将框转为轮廓</translation>
    </message>
    <message>
      <source>Turning boxes into outlines needs the model {name}, which does not come with the plugin.

Download: {megabytes:,} MB, once, from {host}.
Licence: {licence}.

It runs on this computer, and your imagery is never uploaded. Everything else works without it.</source>
      <translation>将框转为轮廓需要 {name} 模型，插件未附带该模型。

下载：{megabytes:,} MB，仅需一次，来源为 {host}。
许可证：{licence}。

模型在本机运行，您的影像不会被上传。没有它，其他功能均可正常使用。</translation>
    </message>
    <message>
      <source>Turns a layer of boxes or points into the outlines of the objects, with their true areas. Each keeps its fields. Boxes give much better outlines than points.

It needs the model SAM 2.1 tiny, which is downloaded once if you allow that, or is read from a folder. Your imagery stays on this computer.

A GeoPackage can be corrected in Review, and used as the labels of a model that finds outlines.</source>
      <translation>将框或点图层转换为目标的轮廓，并给出真实面积。每个目标保留其字段。用框得到的轮廓远好于用点。

需要 SAM 2.1 tiny 模型：经您允许后下载一次，或从文件夹读取。您的影像不会离开本机。

GeoPackage 可在审核中修正，也可用作标注来训练提取轮廓的模型。</translation>
    </message>
    <message>
      <source>Undo (Z)</source>
      <translation>撤销 (Z)</translation>
    </message>
    <message>
      <source>Unknown</source>
      <translation>未知</translation>
    </message>
    <message>
      <source>Upgrade</source>
      <translation>升级</translation>
    </message>
    <message>
      <source>Upper end of the 95% interval</source>
      <translation>95% 置信区间上限</translation>
    </message>
    <message>
      <source>Use a confidence of {0:.2f}</source>
      <translation>使用置信度 {0:.2f}</translation>
    </message>
    <message>
      <source>Use as examples</source>
      <translation>用作示例</translation>
    </message>
    <message>
      <source>Use as examples: only some objects are labelled</source>
      <translation>用作示例：只标注了部分目标</translation>
    </message>
    <message>
      <source>Use as examples: only some of the objects are labelled</source>
      <translation>用作示例：只标注了部分目标</translation>
    </message>
    <message>
      <source>Use this Python</source>
      <translation>使用此 Python</translation>
    </message>
    <message>
      <source>Use this folder</source>
      <translation>使用此文件夹</translation>
    </message>
    <message>
      <source>User guide</source>
      <translation>用户指南</translation>
    </message>
    <message>
      <source>Vertices (V)</source>
      <translation>顶点 (V)</translation>
    </message>
    <message>
      <source>Waiting for another set-up to finish</source>
      <translation>正在等待另一个安装过程结束</translation>
    </message>
    <message>
      <source>What images are that cover the same place, but differ</source>
      <translation>覆盖同一位置但内容不同的影像应如何处理</translation>
    </message>
    <message>
      <source>Whole image</source>
      <translation>整幅影像</translation>
    </message>
    <message>
      <source>With no checked areas, only the area around the labels is used for training.</source>
      <translation>没有已检查区域时，只有标注周围的区域用于训练。</translation>
    </message>
    <message>
      <source>With no connection</source>
      <translation>无网络连接时</translation>
    </message>
    <message>
      <source>Without the outlining model, boxes stay boxes. Press P to draw outlines yourself, or tick Turn boxes into outlines to get the model.</source>
      <translation>没有轮廓提取模型时，框将保持不变。按 P 可自行绘制轮廓，或勾选“将框转为轮廓”以获取模型。</translation>
    </message>
    <message>
      <source>You counted {counted:,} objects in the finished cells. The model finds {found_now:,} there, and would find {found:,} at a confidence of {threshold:.2f}.</source>
      <translation>您在已完成的格中确认了 {counted:,} 个目标。模型在其中找到 {found_now:,} 个；置信度为 {threshold:.2f} 时将找到 {found:,} 个。</translation>
    </message>
    <message>
      <source>Zones</source>
      <translation>分区</translation>
    </message>
    <message>
      <source>Zoom in until you can see your objects clearly.</source>
      <translation>请放大地图，直到能看清目标。</translation>
    </message>
    <message>
      <source>Zoom in: only the middle of so large a view is searched.</source>
      <translation>请放大：视图过大时只搜索其中央部分。</translation>
    </message>
    <message>
      <source>accepted</source>
      <translation>已接受</translation>
    </message>
    <message>
      <source>accuracy unknown</source>
      <translation>精度未知</translation>
    </message>
    <message>
      <source>added</source>
      <translation>已添加</translation>
    </message>
    <message>
      <source>lost</source>
      <translation>消失</translation>
    </message>
    <message>
      <source>new</source>
      <translation>新增</translation>
    </message>
    <message>
      <source>no set resolution</source>
      <translation>未设定分辨率</translation>
    </message>
    <message>
      <source>other</source>
      <translation>其他</translation>
    </message>
    <message>
      <source>raw count</source>
      <translation>原始计数</translation>
    </message>
    <message>
      <source>rejected</source>
      <translation>已拒绝</translation>
    </message>
    <message>
      <source>such as building</source>
      <translation>例如：建筑物</translation>
    </message>
    <message>
      <source>the folder is not writable</source>
      <translation>文件夹不可写</translation>
    </message>
    <message>
      <source>the images</source>
      <translation>这些影像</translation>
    </message>
    <message>
      <source>uncertain</source>
      <translation>不确定</translation>
    </message>
    <message>
      <source>unchanged</source>
      <translation>未变</translation>
    </message>
    <message>
      <source>{0:,} images are too many to add to the map: the limit is {1:,}. Join them with Raster &gt; Miscellaneous &gt; Build Virtual Raster, and work on that layer.</source>
      <translation>{0:,} 幅影像太多，无法添加到地图：上限为 {1:,}。请用“栅格 &gt; 杂项 &gt; 构建虚拟栅格”合并它们，再使用该图层。</translation>
    </message>
    <message>
      <source>{0:,} objects ({1:,} to {2:,})</source>
      <translation>{0:,} 个目标（{1:,} 至 {2:,}）</translation>
    </message>
    <message>
      <source>{0:,} objects: fully checked</source>
      <translation>{0:,} 个目标：已全部核查</translation>
    </message>
    <message>
      <source>{0:,} objects: the model's raw count</source>
      <translation>{0:,} 个目标：模型的原始计数</translation>
    </message>
    <message>
      <source>{0:.0f} min</source>
      <translation>{0:.0f} 分钟</translation>
    </message>
    <message>
      <source>{0:.0f} s</source>
      <translation>{0:.0f} 秒</translation>
    </message>
    <message>
      <source>{0:.1f} h</source>
      <translation>{0:.1f} 小时</translation>
    </message>
    <message>
      <source>{0:.2g} m per pixel</source>
      <translation>每像素 {0:.2g} 米</translation>
    </message>
    <message>
      <source>{0} ({1:,} decisions)</source>
      <translation>{0}（{1:,} 项决定）</translation>
    </message>
    <message>
      <source>{0} already holds a result. Choose another output, or tick "Replace the output".</source>
      <translation>{0} 中已有结果。请选择其他输出，或勾选“输出已存在时替换”。</translation>
    </message>
    <message>
      <source>{0} and {1:,} more</source>
      <translation>{0} 及另外 {1:,} 个</translation>
    </message>
    <message>
      <source>{0} and {1} are in different CRSs, and one of them has its CRS only in QGIS. Store that CRS in the file with Raster &gt; Projections &gt; Assign Projection, or work on them separately.</source>
      <translation>{0} 和 {1} 的 CRS 不同，且其中一个的 CRS 只在 QGIS 中指定。请用“栅格 &gt; 投影 &gt; 指定投影”将该 CRS 写入文件，或分别处理它们。</translation>
    </message>
    <message>
      <source>{0} and {1} show different bands. Show the same bands in both, or fill in "Bands".</source>
      <translation>{0} 和 {1} 显示的波段不同。请让两者显示相同的波段，或填写“波段”。</translation>
    </message>
    <message>
      <source>{0} at its published size (slow)</source>
      <translation>论文原始规模的 {0}（较慢）</translation>
    </message>
    <message>
      <source>{0} did not answer in {1} seconds.</source>
      <translation>{0} 在 {1} 秒内没有响应。</translation>
    </message>
    <message>
      <source>{0} ended with status {1}.</source>
      <translation>{0} 已结束，状态码为 {1}。</translation>
    </message>
    <message>
      <source>{0} gave no imagery for {1:.1f}% of the area, so nothing is found there.</source>
      <translation>{0} 在 {1:.1f}% 的区域内没有返回影像，因此那里没有检测结果。</translation>
    </message>
    <message>
      <source>{0} gave no imagery here. Check the connection, and that the layer draws when zoomed in.</source>
      <translation>{0} 在此处没有返回影像。请检查网络连接，并确认放大后该图层能够显示。</translation>
    </message>
    <message>
      <source>{0} has no field named {1}.</source>
      <translation>{0} 没有名为 {1} 的字段。</translation>
    </message>
    <message>
      <source>{0} has no resolution of its own, nor has the model. Set Resolution under Advanced.</source>
      <translation>{0} 和模型都没有自带分辨率。请在“高级”中设置分辨率。</translation>
    </message>
    <message>
      <source>{0} holds no review.</source>
      <translation>{0} 中没有审核。</translation>
    </message>
    <message>
      <source>{0} is an input, and would be replaced. Choose another output.</source>
      <translation>{0} 是输入文件，会被覆盖。请选择其他输出。</translation>
    </message>
    <message>
      <source>{0} is compared as it is saved, with no filter.</source>
      <translation>{0} 将按已保存的内容比较，不应用过滤器。</translation>
    </message>
    <message>
      <source>{0} is damaged: its checksum is wrong. Download it again.</source>
      <translation>{0} 已损坏：校验和不正确。请重新下载。</translation>
    </message>
    <message>
      <source>{0} is left out, because none of its cells is marked as done.</source>
      <translation>{0} 没有标记为完成的单元格，因此未被使用。</translation>
    </message>
    <message>
      <source>{0} is not a Python program. In Raster &gt; RS Detector &gt; Set up, choose the python or python.exe of an environment that has rs-detector installed, or clear the setting.</source>
      <translation>{0} 不是 Python 程序。请在“栅格 &gt; RS Detector &gt; 安装设置”中选择已安装 rs-detector 的环境里的 python 或 python.exe，或清除该设置。</translation>
    </message>
    <message>
      <source>{0} is not a layer of a reviewed result.</source>
      <translation>{0} 不是已审核结果的图层。</translation>
    </message>
    <message>
      <source>{0} is not a result of RS Detector. Choose detections that are in a GeoPackage.</source>
      <translation>{0} 不是 RS Detector 的结果。请选择保存在 GeoPackage 中的检测结果。</translation>
    </message>
    <message>
      <source>{0} is not in view. Zoom to the place to preview.</source>
      <translation>{0} 不在视图内。请缩放到要预览的位置。</translation>
    </message>
    <message>
      <source>{0} suits this image's {1:.2g} m pixels better.</source>
      <translation>{0} 更适合此影像 {1:.2g} 米的像元。</translation>
    </message>
    <message>
      <source>{0}: checked</source>
      <translation>{0}：已核查</translation>
    </message>
    <message>
      <source>{0}: review</source>
      <translation>{0}：审核</translation>
    </message>
  </context>
</TS>